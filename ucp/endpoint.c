#include "ucx.h"

#include <stdio.h>

static void on_failure(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    rx_op *failure = arg;

    if (failure->status == UCS_OK) {
        rx_op_finish(failure, status);
    }
}

/* The failure operation ends when the endpoint fails, and never otherwise. */
ucs_status_t rx_connect(rx_op *failure, const char *address, int detect, ucp_ep_h *ep, rx_said *said)
{
    ucp_ep_params_t params = {
        .field_mask  = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                       UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address     = (const ucp_address_t *)address,
        .err_mode    = detect ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE,
        .err_handler = {on_failure, failure},
    };
    ucs_status_t status;

    failure->status = UCS_OK;
    rx_log_capture(said);
    status = ucp_ep_create(failure->worker->ucp, &params, ep);
    rx_log_capture(NULL);
    return status;
}

/* UCX finishes the close in later progress; nobody waits for it, since with a
 * stopped peer it never ends. */
void rx_disconnect(ucp_ep_h ep, int force)
{
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
        .flags        = force ? UCP_EP_CLOSE_FLAG_FORCE : 0,
    };
    ucs_status_ptr_t request = ucp_ep_close_nbx(ep, &param);

    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}

/* UCX 1.13 tells an endpoint's transports only in print. The caller frees the text. */
char *rx_describe(ucp_ep_h ep)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    if (stream != NULL) {
        ucp_ep_print_info(ep, stream);
        fclose(stream);
    }
    return text;
}
