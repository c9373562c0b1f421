#include "loop.h"

#include <string.h>
#include <sys/mman.h>
#include <time.h>

static void fail(loop *l, ucs_status_t status)
{
    if (l->status == UCS_OK) {
        l->status = status;
    }
}

static void on_peer_error(void *l, ucp_ep_h ep, ucs_status_t status)
{
    fail(l, status);
}

/* Drives the worker until the request is complete. */
static void finish(loop *l, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        fail(l, UCS_PTR_STATUS(request));
        return;
    }
    for (unsigned spins = 1; (status = ucp_request_check_status(request)) == UCS_INPROGRESS; spins++) {
        if (l->status != UCS_OK || (spins % 65536 == 0 && time(NULL) > l->deadline)) {
            status = UCS_ERR_TIMED_OUT;
            break;
        }
        ucp_worker_progress(l->worker);
    }
    fail(l, status);
    ucp_request_free(request);
}

void loop_finish(loop *l, ucs_status_ptr_t request)
{
    finish(l, request);
}

static const ucp_request_param_t plain;

static ucs_status_ptr_t start_send(loop *l, ucp_tag_t tag)
{
    return ucp_tag_send_nbx(l->ep, l->out, tag == TAG_DATA ? l->size : 0, tag, &plain);
}

static ucs_status_ptr_t start_recv(loop *l, ucp_tag_t tag)
{
    return ucp_tag_recv_nbx(l->worker, l->in, l->size, tag, (ucp_tag_t)-1, &plain);
}

/* The next receive is posted while the message before it travels. */
void loop_ping_pong(loop *l, bool pings, long n)
{
    if (!pings) {
        finish(l, start_recv(l, TAG_DATA));
    }
    for (; n > 0 && l->status == UCS_OK; n--) {
        ucs_status_ptr_t send = start_send(l, TAG_DATA);
        ucs_status_ptr_t recv = pings || n > 1 ? start_recv(l, TAG_DATA) : NULL;

        finish(l, send);
        finish(l, recv);
    }
}

void loop_pour(loop *l, long n)
{
    ucs_status_ptr_t window[WINDOW] = {0};

    for (long i = 0; i < n + WINDOW && l->status == UCS_OK; i++) {
        finish(l, window[i % WINDOW]);
        window[i % WINDOW] = i < n ? start_send(l, TAG_DATA) : NULL;
    }
}

/* Unlike loop_pour it finishes each send, as it must before Go reuses a slice. */
ucs_status_t loop_send(loop *l, long n)
{
    for (; n > 0 && l->status == UCS_OK; n--) {
        finish(l, start_send(l, TAG_DATA));
    }
    return l->status;
}

ucs_status_t loop_receive(loop *l, long n)
{
    for (; n > 0 && l->status == UCS_OK; n--) {
        finish(l, start_recv(l, TAG_DATA));
    }
    return l->status;
}

/* A finished send may still need progress, so its end stays until the other has all. */
ucs_status_t loop_part(loop *l, bool received_last)
{
    finish(l, received_last ? start_send(l, TAG_SIGNAL) : start_recv(l, TAG_SIGNAL));
    return l->status;
}

static char *pages(loop *l)
{
    char *p = mmap(NULL, l->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return p == MAP_FAILED ? NULL : memset(p, 1, l->size);
}

ucs_status_t loop_open(loop *l, size_t size, bool rma)
{
    ucp_params_t params        = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_worker_params_t worker = {
        .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED, /* a goroutine changes threads between calls */
    };
    ucs_status_t status;

    params.features |= rma ? UCP_FEATURE_RMA : 0;
    l->size = size;
    if ((l->in = pages(l)) == NULL || (l->out = pages(l)) == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    if ((status = ucp_init(&params, NULL, &l->context)) != UCS_OK ||
        (status = ucp_worker_create(l->context, &worker, &l->worker)) != UCS_OK) {
        return status;
    }
    return ucp_worker_get_address(l->worker, &l->address, &l->address_size);
}

ucs_status_t loop_connect(loop *l, const void *address)
{
    ucp_ep_params_t params = {
        .field_mask  = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                       UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address     = address,
        .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_peer_error, l},
    };

    return ucp_ep_create(l->worker, &params, &l->ep);
}

void loop_close(loop *l)
{
    ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};

    if (l->ep != NULL) {
        finish(l, ucp_ep_close_nbx(l->ep, &force));
    }
    ucp_worker_release_address(l->worker, l->address);
    ucp_worker_destroy(l->worker);
    ucp_cleanup(l->context);
    munmap(l->in, l->size);
    munmap(l->out, l->size);
}
