/* A shared-memory endpoint whose peer's FIFO has gone is freed without its
 * table of segments. UCX makes such endpoints by itself, to answer a wire-up or
 * a keepalive, so every peer that leaves at that moment would cost 100 bytes. */
#define _GNU_SOURCE
#include "ucx.h"

#include <dlfcn.h>
#include <string.h>
#include <ucs/type/class.h>

/* A later UCX may free the table itself: read its mm_ep.c before raising this. */
#define LAST_LEAKING_MINOR 22

static void (*free_segments)(void *);
static __thread int leaking;

/* The constructor's other failures must not free the table, and only this
 * record tells them apart. */
void rx_leak_watch(const char *format)
{
    leaking = strstr(format, "mm ep failed to connect to remote FIFO") == format;
}

/* The failed constructor calls this straight after that record. */
static void wrap_cleanup_chain(ucs_class_t *class, void *object, int limit)
{
    if (leaking && limit > 0 && strcmp(class->name, "uct_mm_ep_t") == 0) {
        free_segments(object);
    }
    leaking = 0;
    ucs_class_call_cleanup_chain(class, object, limit);
}

void rx_leak_install(void)
{
    static const rx_import imports[] = {{"ucs_class_call_cleanup_chain", wrap_cleanup_chain}, {NULL, NULL}};
    unsigned major, minor, patch;

    ucp_get_version(&major, &minor, &patch);
    free_segments = dlsym(RTLD_DEFAULT, "uct_mm_ep_cleanup_remote_segs");
    if (major == 1 && minor <= LAST_LEAKING_MINOR && free_segments != NULL) {
        rx_rebind(imports);
    }
}
