/* Notices between ucxrx workers. They are active messages, so that they take no
 * tag from the user. */
#include "ucx.h"

static ucs_status_t on_ping(void *worker, const void *header, size_t header_length, void *data,
                            size_t length, const ucp_am_recv_param_t *param)
{
    ((rx_worker *)worker)->pinged = true;
    return UCS_OK;
}

/* UCX makes an endpoint of its own for each sender. Over shared memory it keeps
 * it, and the sender's segments, until the sender's whole process has ended.
 * Over RDMA it keeps it with its queue pair. */
static ucs_status_t on_bye(void *worker, const void *header, size_t header_length, void *data,
                           size_t length, const ucp_am_recv_param_t *param)
{
    if ((param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) && !rx_is_ours(worker, param->reply_ep)) {
        rx_close(param->reply_ep, true);
    }
    return UCS_OK;
}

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
    ucs_status_ptr_t request  = ucp_am_send_nbx(ep->ucp, notice, NULL, 0, NULL, 0, &param);

    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}
