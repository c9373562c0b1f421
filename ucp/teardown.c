/* Debian builds UCX 1.13 with assertions, and one of them aborts the process
 * when a worker is destroyed while a large message is arriving. The transfer
 * hangs on an endpoint that UCX made for the sender, which no public call can
 * reach. So, for this version and during our own destroy only, each endpoint's
 * transfers are cancelled first, by the function that UCX uses when one fails. */
#define _GNU_SOURCE
#include "ucx.h"

#include <dlfcn.h>

static void (*disconnected)(ucp_ep_h, int);
static void (*purge)(ucp_ep_h, ucs_status_t);
static __thread int destroying;

static void wrap_disconnected(ucp_ep_h ep, int force)
{
    if (destroying) {
        purge(ep, UCS_ERR_CANCELED);
    }
    disconnected(ep, force);
}

void rx_teardown_install(void)
{
    static const rx_import imports[] = {{"ucp_ep_disconnected", wrap_disconnected}, {NULL, NULL}};
    unsigned major, minor, patch;

    ucp_get_version(&major, &minor, &patch);
    if (major == 1 && minor == 13 && (disconnected = dlsym(RTLD_DEFAULT, imports->name)) != NULL &&
        (purge = dlsym(RTLD_DEFAULT, "ucp_ep_reqs_purge")) != NULL) {
        rx_rebind(imports);
    }
}

void rx_teardown(ucp_worker_h worker)
{
    destroying = 1;
    ucp_worker_destroy(worker);
    destroying = 0;
}
