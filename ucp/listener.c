#include "ucx.h"

#include <stdlib.h>

static void on_request(ucp_conn_request_h request, void *arg)
{
    rx_listener *l = arg;

    if (l->closed || l->waiting == RX_BACKLOG) {
        ucp_listener_reject(l->ucp, request);
        return;
    }
    l->backlog[(l->first + l->waiting++) % RX_BACKLOG] = request;
    l->worker->news = 1;
}

/* Address is a struct sockaddr_storage, and gets the port that was bound. */
ucs_status_t rx_listen(rx_worker *w, char *address, socklen_t length, rx_listener **listener, rx_said *said)
{
    rx_listener *l               = calloc(1, sizeof(*l));
    ucp_listener_attr_t attr     = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    ucp_listener_params_t params = {
        .field_mask   = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr     = {(struct sockaddr *)address, length},
        .conn_handler = {on_request, l},
    };
    ucs_status_t status;

    if (l == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    l->worker = w;
    rx_log_capture(said);
    status = ucp_listener_create(w->ucp, &params, &l->ucp);
    rx_log_capture(NULL);
    if (status != UCS_OK) {
        free(l);
    } else if ((status = ucp_listener_query(l->ucp, &attr)) != UCS_OK) {
        rx_listener_destroy(l);
    } else {
        *(struct sockaddr_storage *)address = attr.sockaddr;
        *listener                           = l;
    }
    return status;
}

ucp_conn_request_h rx_listener_next(rx_listener *l)
{
    l->waiting--;
    return l->backlog[l->first++ % RX_BACKLOG];
}

/* A TCP connection whose request is still on its way points at the listener,
 * and UCX follows that pointer even after it has destroyed the listener. So
 * what it frees then is kept until the worker goes. */
static __thread rx_listener *closing;

void ucs_free(void *memory); /* not in every release's headers */

static void wrap_free(void *memory)
{
    if (closing != NULL && closing->kept_count < sizeof(closing->kept) / sizeof(void *)) {
        closing->kept[closing->kept_count++] = memory;
    } else {
        ucs_free(memory);
    }
}

void rx_listener_destroy(rx_listener *l)
{
    static const rx_import imports[] = {{"ucs_free", wrap_free}, {"ucs_class_free", wrap_free}, {NULL, NULL}};

    while (l->waiting != 0) {
        ucp_listener_reject(l->ucp, rx_listener_next(l));
    }
    rx_rebind(imports);
    l->closed = 1;
    closing   = l;
    ucp_listener_destroy(l->ucp);
    closing                     = NULL;
    l->next                     = l->worker->closed_listeners;
    l->worker->closed_listeners = l;
}

void rx_listeners_free(rx_worker *w)
{
    for (rx_listener *l; (l = w->closed_listeners) != NULL; free(l)) {
        w->closed_listeners = l->next;
        while (l->kept_count != 0) {
            ucs_free(l->kept[--l->kept_count]);
        }
    }
}
