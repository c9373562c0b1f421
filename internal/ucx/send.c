/* Each send gives UCS_OK if UCX is done, UCS_INPROGRESS if op will be finished
 * later, or an error. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>

void rx_send_ended(rx_op *op, ucs_status_t status)
{
    free(op->copy.bytes);
    op->copy   = (rx_store){0};
    op->status = status;
    rx_end(op);
}

static void on_send(void *request, ucs_status_t status, void *unused)
{
    rx_send_ended(request, status);
}

static inline int outcome(ucs_status_ptr_t result)
{
    return UCS_PTR_IS_PTR(result) ? UCS_INPROGRESS : UCS_PTR_STATUS(result);
}

static inline void prepare(ucp_request_param_t *param, rx_op *op, uint32_t attrs)
{
    param->op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_CALLBACK | attrs;
    op->active          = false;
    param->request      = op;
    param->cb.send      = on_send;
    param->memory_type  = UCS_MEMORY_TYPE_HOST;
}

/* Every message goes to UCX through here. */
HOT int transmit(rx_endpoint *ep, rx_op *op, rx_label label, rx_payload payload, ucp_request_param_t *param)
{
    int status;

    if (ep->ucp == NULL) {
        return ep->failure;
    }
    if (label.active) {
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param->flags = label.flags;
        op->active   = true;
        payload.cost += op->header.size;
        status = outcome(ucp_am_send_nbx(ep->ucp, label.tag, op->header.bytes, op->header.size, payload.data, payload.count, param));
    } else {
        status = outcome(ucp_tag_send_nbx(ep->ucp, payload.data, payload.count, label.tag, param));
    }
    if (!UCS_STATUS_IS_ERR(status)) {
        rx_flow_spend(ep, payload.cost);
    }
    return status;
}

static int start(rx_endpoint *ep, rx_op *op, rx_label label, rx_payload payload)
{
    enum { LARGE = 256 << 10 }; /* a larger message mostly leaves its data with the sender until it is received */
    ucp_request_param_t param;

    payload.cost = payload.cost < LARGE ? payload.cost : LARGE;
    if (rx_flow_is_shut(ep) && ep->ucp != NULL) {
        op->held_label   = label;
        op->held_payload = payload;
        rx_flow_hold(ep, op);
        return UCS_INPROGRESS;
    }
    prepare(&param, op, UCP_OP_ATTR_FIELD_MEMORY_TYPE | (payload.type != 0 ? UCP_OP_ATTR_FIELD_DATATYPE : 0) |
                            (payload.pinned != NULL ? UCP_OP_ATTR_FIELD_MEMH : 0));
    if (payload.cost == LARGE && ep->worker->marks_large && !label.active) {
        param.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL; /* such a send has a threshold of its own, which is LARGE */
    }
    param.datatype = payload.type;
    param.memh     = payload.pinned;
    return transmit(ep, op, label, payload, &param);
}

/* Starts a send that flow control has held back. */
void rx_send_held(rx_endpoint *ep, rx_op *op)
{
    int status = start(ep, op, op->held_label, op->held_payload);

    if (status != UCS_INPROGRESS) {
        rx_send_ended(op, status);
    }
}

static inline rx_payload bytes(const char *data, size_t length, ucp_mem_h pinned)
{
    return (rx_payload){.data = data, .count = length, .cost = length, .pinned = pinned};
}

static inline rx_payload packed_spans(rx_op *op)
{
    return (rx_payload){.data = &op->spans, .count = 1, .cost = op->spans.size, .type = op->worker->spans_type};
}

HOT int send_inline(rx_endpoint *ep, rx_op *op, rx_label label, const char *data, size_t length)
{
    ucp_request_param_t param;

    if (rx_flow_is_shut(ep)) {
        return UCS_ERR_NO_RESOURCE;
    }
    param.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    return transmit(ep, op, label, bytes(data, length, NULL), &param);
}

/* While a message waits for Go to find it a slot, more would pile up behind it. */
static bool needs_slots(const rx_worker *w)
{
    const rx_queue *q = w->queues;

    while (q != NULL && q->unfit != RX_UNFIT_NEW) {
        q = q->next;
    }
    return q != NULL;
}

/* For a size that has gone inline before, a refusal means that the transport is busy
 * or a grant is due. That mostly passes sooner than a queued send would end. */
static int retry_inline(rx_endpoint *ep, rx_op *op, rx_label label, const char *data, size_t length)
{
    enum { RETRIES = 64 };
    int status = UCS_ERR_NO_RESOURCE;

    ep->worker->news |= RX_NEWS_TRAFFIC; /* Go must learn that there was progress */
    for (int i = 0; i < RETRIES && status == UCS_ERR_NO_RESOURCE && !needs_slots(ep->worker); i++) {
        rx_progress(ep->worker);
        status = send_inline(ep, op, label, data, length);
    }
    return status;
}

/* The bytes are copied only if UCX has to come back for them. The room for that
 * is made first, since a send cannot be taken back, and stays with op until used. */
static int send_copying_late(rx_endpoint *ep, rx_op *op, rx_label label, const char *data, size_t length)
{
    int status;

    if (!rx_store_reserve(&op->copy, length)) {
        return UCS_ERR_NO_MEMORY;
    }
    op->spans = (rx_spans){.list = op->spans.few, .count = 1, .size = length, .few = {{(uintptr_t)data, length}}};
    status    = start(ep, op, label, packed_spans(op));
    if (status == UCS_INPROGRESS) {
        op->spans.few[0].address = (uintptr_t)memcpy(op->copy.bytes, data, length);
    }
    return status;
}

/* UCX does not say which sizes go inline, so each endpoint learns them. It
 * tries the others now and then, in case a busy moment has misled it. */
HOT int send_small(rx_endpoint *ep, rx_op *op, rx_label label, const char *data, size_t length)
{
    enum { TRY_EVERY = 1024, REPLY_BYTES = 8 };
    rx_inline_sizes *sizes = label.active ? &ep->active : &ep->tagged;
    size_t size            = length;
    int status;

    if (label.active) {
        size += op->header.size + (label.flags & UCP_AM_SEND_FLAG_REPLY ? REPLY_BYTES : 0);
    }
    if (size < sizes->below) {
        status = send_inline(ep, op, label, data, length);
        if (status == UCS_ERR_NO_RESOURCE) {
            status = retry_inline(ep, op, label, data, length);
        }
        return status == UCS_ERR_NO_RESOURCE ? send_copying_late(ep, op, label, data, length) : status;
    }
    if (size < sizes->not_from || ++sizes->not_tried % TRY_EVERY == 0) {
        status = send_inline(ep, op, label, data, length);
        if (status != UCS_ERR_NO_RESOURCE) {
            sizes->below = size + 1;
            return status;
        }
    }
    status = send_copying_late(ep, op, label, data, length);
    if (status == UCS_OK && size < sizes->not_from) {
        sizes->not_from = size;
    }
    return status;
}

/* For Go memory, which is not read after the call. The result is in op->status. */
void rx_send_small(uintptr_t ep, uintptr_t op, uint64_t tag, const char *data, size_t length)
{
    OWN_LOG;

    ((rx_op *)op)->status = send_small((rx_endpoint *)ep, (rx_op *)op, (rx_label){tag}, data, length);
}

/* The same for an active message. Apart from it, the one above is compiled for tags alone. */
void rx_send_small_active(uintptr_t ep, uintptr_t op, rx_label label, const char *data, size_t length)
{
    OWN_LOG;

    ((rx_op *)op)->status = send_small((rx_endpoint *)ep, (rx_op *)op, label, data, length);
}

/* Sends only what goes at once, and never progresses. The result is in ep->sent. */
void rx_try_inline(uintptr_t handle, uint64_t tag, const char *data, size_t length)
{
    OWN_LOG;
    rx_endpoint *ep = (rx_endpoint *)handle;

    ep->sent = send_inline(ep, NULL, (rx_label){tag}, data, length) == UCS_OK;
}

/* Stops at the first message that does not complete at once; the result is that one's. */
void rx_send_batch(uintptr_t handle, uintptr_t op, const rx_batched *batch, int count)
{
    OWN_LOG;
    rx_endpoint *ep = (rx_endpoint *)handle;
    int status      = UCS_OK, i;

    for (i = 0; i < count; i++) {
        status = send_small(ep, (rx_op *)op, (rx_label){batch[i].tag}, batch[i].data, batch[i].length);
        if (status != UCS_OK) {
            break;
        }
    }
    ep->sent              = i;
    ((rx_op *)op)->status = status;
}

/* For a buffer, which UCX may register and read until op ends. */
int rx_send_direct(uintptr_t ep, uintptr_t op, rx_label label, const char *data, size_t length)
{
    OWN_LOG;

    return start((rx_endpoint *)ep, (rx_op *)op, label, bytes(data, length, NULL));
}

/* The same for op's spans. */
int rx_send_spans(uintptr_t ep, uintptr_t op, rx_label label)
{
    OWN_LOG;
    rx_spans *s        = &((rx_op *)op)->spans;
    rx_payload payload = {.data = s->list, .count = s->count, .cost = s->size, .type = ucp_dt_make_iov()};

    if (s->count == 0) {
        payload = bytes("", 0, NULL);
    } else if (s->count == 1) {
        payload = bytes((char *)s->list->address, s->size, s->pinned);
    }
    return start((rx_endpoint *)ep, (rx_op *)op, label, payload);
}

/* Copies from op's spans until op ends or they are changed. */
int rx_send_packed(uintptr_t handle, uintptr_t op, rx_label label, bool may_stream)
{
    OWN_LOG;
    rx_endpoint *ep = (rx_endpoint *)handle;
    rx_spans *s     = &((rx_op *)op)->spans;

    s->copier = may_stream ? &ep->copier : NULL;
    return start(ep, (rx_op *)op, label, packed_spans((rx_op *)op));
}

/* Puts local at the remote address, or gets it from there. The result is in op->status. */
void rx_access(uintptr_t handle, uintptr_t op_handle, bool put, rx_span local, uintptr_t pinned, uintptr_t key, uint64_t remote)
{
    OWN_LOG;
    rx_endpoint *ep = (rx_endpoint *)handle;
    rx_op *op       = (rx_op *)op_handle;
    ucp_request_param_t param;

    prepare(&param, op, UCP_OP_ATTR_FIELD_MEMORY_TYPE | (pinned != 0 ? UCP_OP_ATTR_FIELD_MEMH : 0));
    param.memh = (ucp_mem_h)pinned;
    if (ep->ucp == NULL) {
        op->status = ep->failure;
    } else if (put) {
        op->status = outcome(ucp_put_nbx(ep->ucp, (char *)local.address, local.length, remote, (ucp_rkey_h)key, &param));
    } else {
        op->status = outcome(ucp_get_nbx(ep->ucp, (char *)local.address, local.length, remote, (ucp_rkey_h)key, &param));
    }
}

int rx_flush(rx_endpoint *ep, rx_op *op)
{
    OWN_LOG;
    ucp_request_param_t param;

    prepare(&param, op, 0);
    return ep->ucp != NULL ? outcome(ucp_ep_flush_nbx(ep->ucp, &param)) : ep->failure;
}
