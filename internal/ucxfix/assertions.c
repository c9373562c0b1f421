/* Debian builds UCX with assertions, and some of them abort the process over a
 * peer that goes at the wrong moment. No setting or order of calls avoids them,
 * so some of UCX's own calls are wrapped. */
#define _GNU_SOURCE
#include "fix.h"

#include <dlfcn.h>
#include <uct/api/uct.h>

static void (*disconnected)(ucp_ep_h, int);
static void (*purge_transfers)(ucp_ep_h, ucs_status_t);
static void (*purge_pending)(uct_pending_req_t *, void *);
static ucs_status_t (*send_wireup)(uct_pending_req_t *);
static ucs_status_t (*send_queued_wireup)(uct_pending_req_t *);
static ucs_status_t (*set_failed)(ucp_ep_h, uint8_t, ucs_status_t);
static void (*close_lanes)(ucp_ep_h);
static __thread int destroying, wiring;
static __thread uct_pending_req_t *unsent; /* wire-up messages of the endpoint being destroyed */

static uct_pending_req_t **next_of(uct_pending_req_t *request)
{
    return (uct_pending_req_t **)request->priv;
}

/* Destroying a worker asserts that no large message is arriving. The transfer
 * hangs on an endpoint that UCX made for the sender and no public call reaches,
 * so it is cancelled here, as UCX does when an endpoint fails. */
static void wrap_disconnected(ucp_ep_h ep, int force)
{
    if (destroying) {
        purge_transfers(ep, UCS_ERR_CANCELED);
    }
    if (unsent != NULL) {
        close_lanes(ep); /* so that sending fails, which frees them */
    }
    while (unsent != NULL) {
        uct_pending_req_t *request = unsent;

        unsent = *next_of(request);
        send_wireup(request);
    }
    disconnected(ep, force);
}

/* Failing an endpoint asserts that no wire-up reply is queued on it, but one is
 * whenever the peer goes before the TCP connection back to it is made. Trying
 * to send it on the failed endpoint frees it just as well. */
static void wrap_purge_pending(uct_pending_req_t *request, void *status)
{
    if (request->func != send_wireup) {
        purge_pending(request, status);
    } else if (destroying) { /* the endpoint still works; wrap_disconnected comes next */
        *next_of(request) = unsent;
        unsent            = request;
    } else {
        send_wireup(request);
    }
}

/* It also asserts that no wire-up request is being sent, but TCP fails the
 * endpoint from inside that send. The failure can be dropped there, since the
 * send returns it and UCX then fails the endpoint again. */
static ucs_status_t wrap_send_queued_wireup(uct_pending_req_t *request)
{
    ucs_status_t status;

    wiring = 1;
    status = send_queued_wireup(request);
    wiring = 0;
    return status;
}

static ucs_status_t wrap_set_failed(ucp_ep_h ep, uint8_t lane, ucs_status_t status)
{
    return wiring ? UCS_OK : set_failed(ep, lane, status);
}

#define FIND(variable, name) ((variable = dlsym(RTLD_DEFAULT, name)) != NULL)

bool fix_transfers(void)
{
    static const fix_import imports[] = {{"ucp_ep_disconnected", wrap_disconnected, &disconnected}, {NULL, NULL}};

    return FIND(purge_transfers, "ucp_ep_reqs_purge") && fix_rebind(imports);
}

bool fix_wireup_request(void)
{
    static const fix_import imports[] = {
        {"ucp_wireup_ep_progress_pending", wrap_send_queued_wireup, &send_queued_wireup},
        {"ucp_ep_set_failed", wrap_set_failed, &set_failed},
        {NULL, NULL},
    };

    return fix_rebind(imports);
}

/* It needs fix_transfers, whose wrapper sends what is unsent. */
bool fix_wireup_reply(void)
{
    static const fix_import imports[] = {{"ucp_ep_err_pending_purge", wrap_purge_pending, &purge_pending}, {NULL, NULL}};

    return disconnected != NULL && FIND(send_wireup, "ucp_wireup_msg_progress") &&
           FIND(close_lanes, "ucp_ep_cleanup_lanes") && fix_rebind(imports);
}

void fix_destroying_worker(bool now)
{
    destroying = now;
}
