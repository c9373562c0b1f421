/* Notices between ucxrx workers. They are active messages, so that they take no
 * tag from the user. */
#include "ucx.h"

#include <string.h>

/* This header tells a notice from a user's message with the same id. Earlier
 * releases send none, so a worker without an inbox does not ask for it. */
static const char mark[16] = "\0ucxrx notice 1";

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

/* Acts on a message if it is a notice, and reports whether it was. */
bool rx_notice_take(rx_worker *w, unsigned id, const void *header, size_t header_size, const ucp_am_recv_param_t *param)
{
    bool marked = header_size == sizeof(mark) && memcmp(header, mark, sizeof(mark)) == 0;

    if (!marked && (w->inbox != NULL || header_size != 0)) {
        return false;
    }
    if (id == RX_PING) {
        w->pinged = true;
    } else if (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) {
        drop_sender(w, param->reply_ep);
    }
    return true;
}

static ucs_status_t on_ping(void *worker, const void *header, size_t header_size, void *data, size_t size,
                            const ucp_am_recv_param_t *param)
{
    rx_notice_take(worker, RX_PING, header, header_size, param);
    return UCS_OK;
}

static ucs_status_t on_bye(void *worker, const void *header, size_t header_size, void *data, size_t size,
                           const ucp_am_recv_param_t *param)
{
    if (size == 0) {
        rx_notice_take(worker, RX_BYE, header, header_size, param);
    }
    return UCS_OK;
}

/* An inbox replaces these handlers with its own. */
ucs_status_t rx_notice_listen(rx_worker *w)
{
    static const ucp_am_recv_callback_t handlers[] = {[RX_PING] = on_ping, [RX_BYE] = on_bye};
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .arg        = w,
    };
    ucs_status_t status = UCS_OK;

    for (; param.id < sizeof(handlers) / sizeof(*handlers) && status == UCS_OK; param.id++) {
        param.cb = handlers[param.id];
        status   = ucp_worker_set_am_recv_handler(w->ucp, &param);
    }
    return status;
}

void rx_notify(rx_endpoint *ep, unsigned notice)
{
    LOG_AS(&rx_log_expected); /* the peer may be closing too */
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_REPLY};
    ucs_status_ptr_t request  = ucp_am_send_nbx(ep->ucp, notice, mark, sizeof(mark), NULL, 0, &param);

    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}
