/* A wire-up that finds the peer gone leaves lanes unmade, and the endpoint's
 * failure for later. A keepalive in between would follow the null lane. */
#define _GNU_SOURCE
#include "ucx.h"

#include <dlfcn.h>
#include <uct/api/uct.h>

/* The wrapped function is UCX's own: check its arguments before raising this. */
#define LAST_GUARDED_MINOR 22

static ucs_status_t (*keep_alive)(ucp_ep_h, uct_ep_h, uint8_t);

static ucs_status_t wrap_keep_alive(ucp_ep_h ep, uct_ep_h lane, uint8_t resource)
{
    return lane == NULL ? UCS_OK : keep_alive(ep, lane, resource);
}

void rx_keepalive_install(void)
{
    static const rx_import imports[] = {{"ucp_ep_do_uct_ep_am_keepalive", wrap_keep_alive}, {NULL, NULL}};
    unsigned major, minor, patch;

    ucp_get_version(&major, &minor, &patch);
    keep_alive = dlsym(RTLD_DEFAULT, imports[0].name);
    if (major == 1 && minor <= LAST_GUARDED_MINOR && keep_alive != NULL) {
        rx_rebind(imports);
    }
}
