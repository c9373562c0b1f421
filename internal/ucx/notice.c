/* Notices between ucxrx workers. They are active messages with no data, so that they take no
 * tag from the user, and small enough to need no buffer at the receiver. */
#include "ucx.h"

#include <string.h>

/* This tells a notice from a user's message with the same id. Its version is the address's. */
static const char mark[RX_MARK_SIZE] = "\0ucxrx notice 3";

/* UCX makes an endpoint of its own for each sender. Over shared memory it keeps
 * it, and the sender's segments, until the sender's whole process has ended.
 * Over RDMA it keeps it with its queue pair. */
static void drop_sender(rx_worker *w, ucp_ep_h handle)
{
    rx_endpoint *ep = rx_find_endpoint(w, handle);

    if (ep != NULL && ep->adopted) { /* Go may have a flush under way, which a close here would trip */
        ep->dismissed = true;
        rx_fail(ep, UCS_ERR_CONNECTION_RESET);
    } else if (ep == NULL || ep->lent) {
        rx_close(w, handle, true);
    }
}

/* Go learns, once for each endpoint, that its peer is a ucxrx worker and what that takes. */
static void hear_from(rx_endpoint *ep, uint64_t greeting)
{
    if (ep->greeting == 0) {
        ep->greeting = greeting;
        ep->worker->news |= RX_NEWS_GREETING;
    }
}

static void act_on(rx_worker *w, const rx_notice *n, ucp_ep_h handle)
{
    rx_endpoint *ep;

    if (n->kind == RX_PING) {
        w->pinged = true;
    } else if (n->kind == RX_BYE) {
        drop_sender(w, handle);
    } else if ((ep = rx_sender(w, handle)) != NULL) {
        hear_from(ep, n->greeting);
        if (n->kind == RX_ASK) {
            rx_flow_asked(ep);
        } else if (n->kind == RX_GRANT) {
            rx_flow_granted(ep);
        } else if (n->kind == RX_UNPAIRED) {
            rx_flow_unpaired(ep);
        }
    } else if (n->kind == RX_ASK) { /* without memory to note it, the sender would wait for ever */
        rx_notify(w, handle, RX_GRANT);
    }
}

/* Acts on a message with the id RX_NOTICE_ID if it is a notice, and reports whether it was. */
bool rx_notice_take(rx_worker *w, const void *header, size_t header_size, const ucp_am_recv_param_t *param)
{
    rx_notice n;

    if (header_size != sizeof(n) || memcmp(header, mark, sizeof(mark)) != 0) {
        return false;
    }
    memcpy(&n, header, sizeof(n));
    if (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) {
        act_on(w, &n, param->reply_ep);
    }
    return true;
}

static ucs_status_t on_notice(void *worker, const void *header, size_t header_size, void *data, size_t size,
                              const ucp_am_recv_param_t *param)
{
    if (size == 0) {
        rx_notice_take(worker, header, header_size, param);
    }
    return UCS_OK;
}

/* An inbox replaces this handler with its own. */
ucs_status_t rx_notice_listen(rx_worker *w, uint64_t greeting)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id         = RX_NOTICE_ID,
        .cb         = on_notice,
        .arg        = w,
    };

    for (uint64_t kind = 0; kind < RX_NOTICE_KINDS; kind++) {
        w->notices[kind] = (rx_notice){.kind = kind, .greeting = greeting};
        memcpy(w->notices[kind].mark, mark, sizeof(mark));
    }
    return ucp_worker_set_am_recv_handler(w->ucp, &param);
}

/* Nobody waits for a notice, and a failure shows on its endpoint. It may be sent from within another call. */
void rx_notify(rx_worker *w, ucp_ep_h handle, unsigned kind)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_REPLY};
    LOG_AS(&rx_log_expected); /* the peer may be closing */
    ucs_status_ptr_t request = ucp_am_send_nbx(handle, RX_NOTICE_ID, &w->notices[kind], sizeof(rx_notice), NULL, 0, &param);

    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}
