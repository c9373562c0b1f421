#include "loop.h"
#include "pattern.h"

#include <sys/mman.h>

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
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS && l->status == UCS_OK && !l->cancelled) {
        ucp_worker_progress(l->worker);
    }
    fail(l, status == UCS_INPROGRESS ? UCS_ERR_CANCELED : status);
    ucp_request_free(request);
}

static const ucp_request_param_t plain;

static ucs_status_ptr_t start_send(loop *l, int slot)
{
    unsigned char *data = l->out;

    if (l->validate) {
        data += slot * l->size;
        pattern_fill(data, l->size, l->sent++);
    }
    return ucp_tag_send_nbx(l->ep, data, l->size, TAG_DATA, &plain);
}

static ucs_status_ptr_t start_recv(loop *l, ucp_tag_t tag)
{
    return ucp_tag_recv_nbx(l->worker, l->in, l->size, tag, (ucp_tag_t)-1, &plain);
}

static void finish_recv(loop *l, ucs_status_ptr_t request)
{
    finish(l, request);
    if (l->validate && !pattern_holds(l->in, l->size, l->received++)) {
        fail(l, WRONG_BYTES);
    }
}

/* The next receive is posted while the message before it travels. */
void loop_ping_pong(loop *l, bool pings, long n)
{
    if (!pings) {
        loop_drain(l, 1);
    }
    for (; n > 0 && l->status == UCS_OK; n--) {
        bool receives         = pings || n > 1;
        ucs_status_ptr_t send = start_send(l, 0);
        ucs_status_ptr_t recv = receives ? start_recv(l, TAG_DATA) : NULL;

        finish(l, send);
        if (receives) {
            finish_recv(l, recv);
        }
    }
}

void loop_pour(loop *l, long n, int window)
{
    ucs_status_ptr_t sends[WINDOW] = {0};

    for (int slot = 0; n > -window && l->status == UCS_OK; n--) {
        finish(l, sends[slot]);
        sends[slot] = n > 0 ? start_send(l, slot) : NULL;
        slot        = slot + 1 < window ? slot + 1 : 0;
    }
}

/* Unlike loop_pour it finishes its send, as it must before Go reuses a slice. */
ucs_status_t loop_send(loop *l)
{
    finish(l, start_send(l, 0));
    return l->status;
}

ucs_status_t loop_drain(loop *l, long n)
{
    for (; n > 0 && l->status == UCS_OK; n--) {
        finish_recv(l, start_recv(l, TAG_DATA));
    }
    return l->status;
}

/* A finished send may still need progress, so its end stays until the other has all. */
ucs_status_t loop_part(loop *l, bool received_last)
{
    finish(l, received_last ? ucp_tag_send_nbx(l->ep, NULL, 0, TAG_SIGNAL, &plain) : start_recv(l, TAG_SIGNAL));
    return l->status;
}

static void *pages(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

ucs_status_t loop_open(loop *l, size_t size)
{
    ucp_params_t params        = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_worker_params_t worker = {
        .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED, /* a goroutine changes threads between calls */
    };
    ucs_status_t status;

    l->size = size;
    if ((l->in = pages(size)) == MAP_FAILED || (l->out = pages(WINDOW * size)) == MAP_FAILED) {
        return UCS_ERR_NO_MEMORY;
    }
    pattern_fill(l->out, size, 1);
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
    munmap(l->out, WINDOW * l->size);
}
