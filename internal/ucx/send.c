/* Each send gives UCS_OK if UCX is done, UCS_INPROGRESS if op will be finished
 * later, or an error. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>

static void on_send(void *request, ucs_status_t status, void *unused)
{
    rx_op *op = request;

    free(op->copy.bytes);
    op->copy   = (rx_store){0};
    op->status = status;
    rx_append(&op->worker->done, op);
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

static inline int start(rx_endpoint *ep, rx_op *op, rx_label label, const void *data, size_t count, ucp_request_param_t *param)
{
    if (ep->ucp == NULL) {
        return ep->failure;
    }
    if (!label.active) {
        return outcome(ucp_tag_send_nbx(ep->ucp, data, count, label.tag, param));
    }
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param->flags = label.flags;
    op->active   = true;
    return outcome(ucp_am_send_nbx(ep->ucp, label.tag, op->header.bytes, op->header.size, data, count, param));
}

static int send_whole(rx_endpoint *ep, rx_op *op, rx_label label, const char *data, size_t length, ucp_mem_h pinned)
{
    ucp_request_param_t param;

    prepare(&param, op, UCP_OP_ATTR_FIELD_MEMORY_TYPE | (pinned != NULL ? UCP_OP_ATTR_FIELD_MEMH : 0));
    param.memh = pinned;
    return start(ep, op, label, data, length, &param);
}

static int send_typed(rx_endpoint *ep, rx_op *op, rx_label label, const void *data, size_t count, ucp_datatype_t type)
{
    ucp_request_param_t param;

    prepare(&param, op, UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_DATATYPE);
    param.datatype = type;
    return start(ep, op, label, data, count, &param);
}

static inline int send_inline(rx_endpoint *ep, rx_op *op, rx_label label, const char *data, size_t length)
{
    ucp_request_param_t param;

    param.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    return start(ep, op, label, data, length, &param);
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

/* For a size that has gone inline before, a refusal means that the transport is
 * busy. That mostly passes sooner than a queued send would end. */
static int retry_inline(rx_endpoint *ep, rx_op *op, rx_label label, const char *data, size_t length)
{
    enum { RETRIES = 64 };
    int status = UCS_ERR_NO_RESOURCE;

    ep->worker->news = true; /* Go must learn that there was progress */
    for (int i = 0; i < RETRIES && status == UCS_ERR_NO_RESOURCE && !needs_slots(ep->worker); i++) {
        rx_progress(ep->worker, false);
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
    status    = send_typed(ep, op, label, &op->spans, 1, ep->worker->spans_type);
    if (status == UCS_INPROGRESS) {
        op->spans.few[0].address = (uintptr_t)memcpy(op->copy.bytes, data, length);
    }
    return status;
}

/* UCX does not say which sizes go inline, so each endpoint learns them. It
 * tries the others now and then, in case a busy moment has misled it. */
static inline __attribute__((always_inline)) int send_small(rx_endpoint *ep, rx_op *op, rx_label label, const char *data, size_t length)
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

    return send_whole((rx_endpoint *)ep, (rx_op *)op, label, data, length, NULL);
}

/* The same for op's spans. */
int rx_send_spans(uintptr_t ep, uintptr_t op, rx_label label)
{
    OWN_LOG;
    rx_spans *s = &((rx_op *)op)->spans;

    if (s->count == 0) {
        return send_whole((rx_endpoint *)ep, (rx_op *)op, label, "", 0, NULL);
    }
    if (s->count == 1) {
        return send_whole((rx_endpoint *)ep, (rx_op *)op, label, (char *)s->list->address, s->size, s->pinned);
    }
    return send_typed((rx_endpoint *)ep, (rx_op *)op, label, s->list, s->count, ucp_dt_make_iov());
}

/* Copies from op's spans until op ends or they are changed. */
int rx_send_packed(uintptr_t handle, uintptr_t op, rx_label label, bool may_stream)
{
    OWN_LOG;
    rx_endpoint *ep = (rx_endpoint *)handle;
    rx_spans *s     = &((rx_op *)op)->spans;

    s->copier = may_stream ? &ep->copier : NULL;
    return send_typed(ep, (rx_op *)op, label, s, 1, ep->worker->spans_type);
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
