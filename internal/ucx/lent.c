/* For a reply to a sender that this worker has not connected to, UCX lends an
 * endpoint of its own. It destroys that one when the sender goes, with no error
 * callback, and then uses the handle again. But it first fails the endpoint's
 * stream receives, so one of those watches each. */
#include "ucx.h"

#include <stdlib.h>

static void free_if_unused(rx_endpoint *ep)
{
    if (!ep->watched && !ep->adopted) {
        free(ep);
    }
}

/* Makes sure that nothing uses a lent endpoint's handle again. */
void rx_take_back(rx_endpoint *ep)
{
    if (ep->ucp != NULL) {
        rx_unlist_endpoint(ep);
        ep->ucp = NULL;
        rx_fail(ep, UCS_ERR_CONNECTION_RESET);
    }
}

static void on_end(void *request, ucs_status_t status, size_t length, void *arg)
{
    rx_endpoint *ep = arg;

    ucp_request_free(request);
    ep->watched = false;
    rx_take_back(ep);
    free_if_unused(ep);
}

static rx_endpoint *watch(rx_worker *w, ucp_ep_h handle)
{
    static char never_read;
    rx_endpoint *ep           = rx_endpoint_new(w);
    ucp_request_param_t param = {
        .op_attr_mask   = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.recv_stream = on_end,
        .user_data      = ep,
    };
    size_t length;

    if (ep == NULL || !UCS_PTR_IS_PTR(ucp_stream_recv_nbx(handle, &never_read, 1, &length, &param))) {
        free(ep);
        return NULL;
    }
    ep->ucp     = handle;
    ep->lent    = true;
    ep->watched = true;
    rx_list_endpoint(ep);
    return ep;
}

/* For a handler, whose handle is sure to be good only until it returns. Gives NULL without memory. */
rx_endpoint *rx_sender(rx_worker *w, ucp_ep_h handle)
{
    return rx_find_endpoint(w, handle) ?: watch(w, handle);
}

/* Gives Go a lent endpoint until rx_let_go, or NULL if it has ended. */
rx_endpoint *rx_adopt(rx_worker *w, uint64_t serial)
{
    for (int i = 0; i < RX_BUCKETS; i++) {
        for (rx_endpoint *ep = w->endpoints[i]; ep != NULL; ep = ep->next) {
            if (ep->serial == serial) {
                ep->adopted = true;
                return ep;
            }
        }
    }
    return NULL;
}

void rx_let_go(rx_endpoint *ep)
{
    if (ep->dismissed && ep->ucp != NULL && rx_find_endpoint(ep->worker, ep->ucp) == ep) {
        rx_close(ep->worker, ep->ucp, true);
    }
    ep->adopted = false;
    free_if_unused(ep);
}
