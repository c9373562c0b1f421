/* A canary's ping is an active message, so that it takes no tag from the user. */
#include "ucx.h"

#define PING_ID 0

static ucs_status_t on_ping(void *worker, const void *header, size_t header_length, void *data,
                            size_t length, const ucp_am_recv_param_t *param)
{
    ((rx_worker *)worker)->pinged = 1;
    return UCS_OK;
}

ucs_status_t rx_canary_listen(rx_worker *w)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id         = PING_ID,
        .cb         = on_ping,
        .arg        = w,
    };

    return ucp_worker_set_am_recv_handler(w->ucp, &param);
}

void rx_canary_ping(ucp_ep_h ep)
{
    ucp_request_param_t param = {0};
    ucs_status_ptr_t request  = ucp_am_send_nbx(ep, PING_ID, NULL, 0, NULL, 0, &param);

    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}
