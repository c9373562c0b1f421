/* Debian builds UCX 1.13 with assertions, and two of them abort the process
 * over a peer that goes at the wrong moment. No setting or order of calls
 * avoids them, so on this version alone two of UCX's own calls are wrapped. */
#define _GNU_SOURCE
#include "ucx.h"

#include <dlfcn.h>
#include <uct/api/uct.h>

static void (*disconnected)(ucp_ep_h, int);
static void (*purge_transfers)(ucp_ep_h, ucs_status_t);
static void (*purge_pending)(uct_pending_req_t *, void *);
static ucs_status_t (*send_wireup)(uct_pending_req_t *);
static __thread int destroying;

/* Destroying a worker asserts that no large message is arriving. The transfer
 * hangs on an endpoint that UCX made for the sender and no public call reaches,
 * so it is cancelled here, as UCX does when an endpoint fails. */
static void wrap_disconnected(ucp_ep_h ep, int force)
{
    if (destroying) {
        purge_transfers(ep, UCS_ERR_CANCELED);
    }
    disconnected(ep, force);
}

/* Failing an endpoint asserts that no wire-up reply is queued on it, but one is
 * whenever the peer goes before the TCP connection back to it is made. Trying
 * to send it on the failed endpoint frees it just as well. */
static void wrap_purge_pending(uct_pending_req_t *request, void *status)
{
    if (request->func == send_wireup) {
        send_wireup(request);
    } else {
        purge_pending(request, status);
    }
}

void rx_ucx113_install(void)
{
    static const rx_import imports[] = {
        {"ucp_ep_disconnected", wrap_disconnected},
        {"ucp_ep_err_pending_purge", wrap_purge_pending},
        {NULL, NULL},
    };
    unsigned major, minor, patch;

    ucp_get_version(&major, &minor, &patch);
    if (major == 1 && minor == 13 && (disconnected = dlsym(RTLD_DEFAULT, imports[0].name)) != NULL &&
        (purge_pending = dlsym(RTLD_DEFAULT, imports[1].name)) != NULL &&
        (purge_transfers = dlsym(RTLD_DEFAULT, "ucp_ep_reqs_purge")) != NULL &&
        (send_wireup = dlsym(RTLD_DEFAULT, "ucp_wireup_msg_progress")) != NULL) {
        rx_rebind(imports);
    }
}

void rx_teardown(ucp_worker_h worker)
{
    destroying = 1;
    ucp_worker_destroy(worker);
    destroying = 0;
}
