#include "ucx.h"

#include <stdio.h>
#include <stdlib.h>

/* Go learns of the first failure when it next collects. */
void rx_fail(rx_endpoint *ep, ucs_status_t status)
{
    if (ep->failure == UCS_OK) {
        ep->failure = status;
        ep->worker->news |= RX_NEWS_FAILURE;
    }
}

static void on_failure(void *ep, ucp_ep_h unused, ucs_status_t status)
{
    rx_fail(ep, status);
}

rx_endpoint *rx_endpoint_new(rx_worker *w)
{
    rx_endpoint *ep = malloc(sizeof(*ep));

    if (ep != NULL) {
        *ep = (rx_endpoint){
            .worker          = w,
            .serial          = ++w->last_serial,
            .tagged.not_from = SIZE_MAX,
            .active.not_from = SIZE_MAX,
            .flow.allowance  = RX_FLOW_STEP,
        };
    }
    return ep;
}

static rx_endpoint **bucket(rx_worker *w, ucp_ep_h handle)
{
    enum { HANDLE_ALIGNMENT = 64 };

    return &w->endpoints[(uintptr_t)handle / HANDLE_ALIGNMENT % RX_BUCKETS];
}

void rx_list_endpoint(rx_endpoint *ep)
{
    rx_endpoint **first = bucket(ep->worker, ep->ucp);

    ep->next = *first;
    *first   = ep;
}

void rx_unlist_endpoint(rx_endpoint *ep)
{
    rx_endpoint **link = bucket(ep->worker, ep->ucp);

    rx_flow_forget_asker(ep);
    while (*link != ep) {
        link = &(*link)->next;
    }
    *link = ep->next;
}

/* UCX may answer a connect with an endpoint that it has lent. Ours is then the newer. */
rx_endpoint *rx_find_endpoint(rx_worker *w, ucp_ep_h handle)
{
    rx_endpoint *ep = *bucket(w, handle);

    while (ep != NULL && ep->ucp != handle) {
        ep = ep->next;
    }
    return ep;
}

static ucs_status_t create(rx_worker *w, ucp_ep_params_t *params, const fix_way *way, bool detect, rx_endpoint **result, rx_log *log)
{
    CAPTURE_LOG(log);
    rx_endpoint *ep = rx_endpoint_new(w), *lent;
    ucs_status_t status;

    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    params->field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params->err_mode    = detect ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE;
    params->err_handler = (ucp_err_handler_t){on_failure, ep};
    status              = fix_connect(&w->fixes, way, w->ucp, params, &ep->ucp);
    if (status != UCS_OK) {
        free(ep);
        return status;
    }
    lent           = rx_find_endpoint(w, ep->ucp);
    ep->was_called = lent != NULL && lent->greeting != 0;
    rx_list_endpoint(ep);
    *result = ep;
    return UCS_OK;
}

ucs_status_t rx_connect(rx_worker *w, const char *address, fix_way way, bool detect, rx_endpoint **ep, rx_log *log)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = (const ucp_address_t *)address};

    return create(w, &params, &way, detect, ep, log);
}

ucs_status_t rx_dial(rx_worker *w, const char *address, socklen_t length, bool detect, rx_endpoint **ep, rx_log *log)
{
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
        .flags      = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER | UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID,
        .sockaddr   = {(const struct sockaddr *)address, length},
    };

    return create(w, &params, NULL, detect, ep, log);
}

/* UCX frees the request, whatever the result. */
ucs_status_t rx_accept(rx_worker *w, ucp_conn_request_h request, bool detect, rx_endpoint **ep, rx_log *log)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request};

    return create(w, &params, NULL, detect, ep, log);
}

/* UCX finishes the close in later progress; nobody waits for it, since with a
 * stopped peer it never ends. */
void rx_close(rx_worker *w, ucp_ep_h handle, bool force)
{
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
        .flags        = force ? UCP_EP_CLOSE_FLAG_FORCE : 0,
    };
    rx_endpoint *lent = rx_find_endpoint(w, handle);
    ucs_status_ptr_t request;

    if (lent != NULL) {
        rx_take_back(lent);
    }
    request = ucp_ep_close_nbx(handle, &param);
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}

void rx_disconnect(rx_endpoint *ep, bool force)
{
    OWN_LOG;

    rx_flow_cancel_held(ep);
    if (ep->lent) {
        rx_let_go(ep);
        return;
    }
    if (!force && ep->greeting != 0 && ep->failure == UCS_OK) {
        rx_notify(ep->worker, ep->ucp, RX_UNPAIRED);
    }
    rx_unlist_endpoint(ep);
    rx_close(ep->worker, ep->ucp, force);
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
