#include "ucx.h"

#include <stdio.h>
#include <stdlib.h>

static void on_failure(void *arg, ucp_ep_h unused, ucs_status_t status)
{
    rx_endpoint *ep = arg;

    if (ep->failure == UCS_OK) {
        ep->failure          = status;
        ep->worker->failures = true;
        ep->worker->news     = true;
    }
}

static ucs_status_t create(rx_worker *w, ucp_ep_params_t *params, bool detect, rx_endpoint **result, rx_log *log)
{
    CAPTURE_LOG(log);
    rx_endpoint *ep = malloc(sizeof(*ep));
    ucs_status_t status;

    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *ep = (rx_endpoint){.worker = w, .not_inline_from = SIZE_MAX, .next = w->endpoints};
    params->field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params->err_mode    = detect ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE;
    params->err_handler = (ucp_err_handler_t){on_failure, ep};
    status              = ucp_ep_create(w->ucp, params, &ep->ucp);
    if (status != UCS_OK) {
        free(ep);
        return status;
    }
    w->endpoints = ep;
    *result      = ep;
    return UCS_OK;
}

bool rx_is_ours(const rx_worker *w, ucp_ep_h handle)
{
    const rx_endpoint *ep = w->endpoints;

    while (ep != NULL && ep->ucp != handle) {
        ep = ep->next;
    }
    return ep != NULL;
}

ucs_status_t rx_connect(rx_worker *w, const char *address, bool detect, rx_endpoint **ep, rx_log *log)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = (const ucp_address_t *)address};

    return create(w, &params, detect, ep, log);
}

ucs_status_t rx_dial(rx_worker *w, const char *address, socklen_t length, bool detect, rx_endpoint **ep, rx_log *log)
{
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
        .flags      = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
        .sockaddr   = {(const struct sockaddr *)address, length},
    };

    return create(w, &params, detect, ep, log);
}

/* UCX frees the request, whatever the result. */
ucs_status_t rx_accept(rx_worker *w, ucp_conn_request_h request, bool detect, rx_endpoint **ep, rx_log *log)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request};

    return create(w, &params, detect, ep, log);
}

/* UCX finishes the close in later progress; nobody waits for it, since with a
 * stopped peer it never ends. */
void rx_close(ucp_ep_h ep, bool force)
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

void rx_disconnect(rx_endpoint *ep, bool force)
{
    OWN_LOG;
    rx_endpoint **link = &ep->worker->endpoints;

    while (*link != ep) {
        link = &(*link)->next;
    }
    *link = ep->next;
    rx_close(ep->ucp, force);
    free(ep);
}

/* UCX 1.13 tells the transports of an endpoint, or else a context, only in print.
 * The caller frees the text. */
char *rx_describe(ucp_ep_h ep, ucp_context_h context)
{
    OWN_LOG;
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    if (stream != NULL) {
        ep != NULL ? ucp_ep_print_info(ep, stream) : ucp_context_print_info(context, stream);
        fclose(stream);
    }
    return text;
}
