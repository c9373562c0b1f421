#include "ucx.h"

static void on_request(ucp_conn_request_h request, void *arg)
{
    rx_listener *l = arg;

    if (l->closed || l->waiting == RX_BACKLOG) {
        ucp_listener_reject(l->ucp, request);
        return;
    }
    l->backlog[(l->first + l->waiting++) % RX_BACKLOG] = request;
    l->worker->news |= RX_NEWS_REQUEST;
}

/* Address is a struct sockaddr_storage, and gets the port that was bound. */
ucs_status_t rx_listen(rx_listener *l, char *address, socklen_t length, rx_log *log)
{
    CAPTURE_LOG(log);
    ucp_listener_attr_t attr     = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    ucp_listener_params_t params = {
        .field_mask   = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr     = {(struct sockaddr *)address, length},
        .conn_handler = {on_request, l},
    };
    ucs_status_t status = ucp_listener_create(l->worker->ucp, &params, &l->ucp);

    if (status != UCS_OK) {
        return status;
    }
    status = ucp_listener_query(l->ucp, &attr);
    if (status != UCS_OK) {
        ucp_listener_destroy(l->ucp);
    }
    *(struct sockaddr_storage *)address = attr.sockaddr;
    return status;
}

ucp_conn_request_h rx_listener_next(rx_listener *l)
{
    l->waiting--;
    return l->backlog[l->first++ % RX_BACKLOG];
}

/* Gives the client id of the oldest request. A ucxrx worker's is its greeting. */
uint64_t rx_listener_greeting(rx_listener *l)
{
    OWN_LOG;
    ucp_conn_request_attr_t attr = {.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID};

    return ucp_conn_request_query(l->backlog[l->first % RX_BACKLOG], &attr) == UCS_OK ? attr.client_id : 0;
}

void rx_listener_reject(rx_listener *l)
{
    OWN_LOG;

    ucp_listener_reject(l->ucp, rx_listener_next(l));
}

void rx_listener_reject_all(rx_listener *l)
{
    l->closed = true;
    while (l->waiting != 0) {
        rx_listener_reject(l);
    }
}

void rx_listener_destroy(rx_listener *l)
{
    OWN_LOG;

    ucp_listener_destroy(l->ucp);
}
