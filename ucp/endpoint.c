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
static ucs_status_t create(ucp_ep_params_t *params, rx_op *failure, int detect, ucp_ep_h *ep, rx_said *said)
{
    ucs_status_t status;

    params->field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params->err_mode    = detect ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE;
    params->err_handler = (ucp_err_handler_t){on_failure, failure};
    failure->status     = UCS_OK;
    rx_log_capture(said);
    status = ucp_ep_create(failure->worker->ucp, params, ep);
    rx_log_capture(NULL);
    if (status == UCS_OK) {
        failure->data              = (char *)*ep;
        failure->prev              = failure->worker->endpoints;
        failure->worker->endpoints = failure;
    }
    return status;
}

int rx_is_ours(const rx_worker *w, ucp_ep_h ep)
{
    const rx_op *failure = w->endpoints;

    while (failure != NULL && failure->data != (char *)ep) {
        failure = failure->prev;
    }
    return failure != NULL;
}

ucs_status_t rx_connect(rx_op *failure, const char *address, int detect, ucp_ep_h *ep, rx_said *said)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = (const ucp_address_t *)address};

    return create(&params, failure, detect, ep, said);
}

ucs_status_t rx_dial(rx_op *failure, const char *address, socklen_t length, int detect, ucp_ep_h *ep, rx_said *said)
{
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
        .flags      = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
        .sockaddr   = {(const struct sockaddr *)address, length},
    };

    return create(&params, failure, detect, ep, said);
}

/* UCX frees the request, whatever the result. */
ucs_status_t rx_accept(rx_op *failure, ucp_conn_request_h request, int detect, ucp_ep_h *ep, rx_said *said)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request};

    return create(&params, failure, detect, ep, said);
}

/* UCX finishes the close in later progress; nobody waits for it, since with a
 * stopped peer it never ends. */
void rx_close(ucp_ep_h ep, int force)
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

void rx_disconnect(rx_op *failure, int force)
{
    rx_op **link = &failure->worker->endpoints;

    while (*link != failure) {
        link = &(*link)->prev;
    }
    *link = failure->prev;
    rx_close((ucp_ep_h)failure->data, force);
}

/* UCX 1.13 tells the transports of an endpoint, or else a context, only in print.
 * The caller frees the text. */
char *rx_describe(ucp_ep_h ep, ucp_context_h context)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    if (stream != NULL) {
        ep != NULL ? ucp_ep_print_info(ep, stream) : ucp_context_print_info(context, stream);
        fclose(stream);
    }
    return text;
}
