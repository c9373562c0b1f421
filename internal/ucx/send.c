/* Each send gives UCS_OK if UCX is done, UCS_INPROGRESS if op will be finished
 * later, or an error. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>

static void on_send(void *request, ucs_status_t status, void *unused)
{
    rx_op *op = request;

    free(op->copy);
    op->copy      = NULL;
    op->copy_size = 0;
    op->status    = status;
    rx_append(&op->worker->done, op);
}

static inline int outcome(ucs_status_ptr_t result)
{
    return UCS_PTR_IS_PTR(result) ? UCS_INPROGRESS : UCS_PTR_STATUS(result);
}

static inline void prepare(ucp_request_param_t *param, rx_op *op, uint32_t attrs)
{
    param->op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_CALLBACK | attrs;
    param->request      = op;
    param->cb.send      = on_send;
    param->memory_type  = UCS_MEMORY_TYPE_HOST;
}

static int send_whole(rx_endpoint *ep, rx_op *op, uint64_t tag, const char *data, size_t length, ucp_mem_h pinned)
{
    ucp_request_param_t param;

    prepare(&param, op, UCP_OP_ATTR_FIELD_MEMORY_TYPE | (pinned != NULL ? UCP_OP_ATTR_FIELD_MEMH : 0));
    param.memh = pinned;
    return outcome(ucp_tag_send_nbx(ep->ucp, data, length, tag, &param));
}

static int send_typed(rx_endpoint *ep, rx_op *op, uint64_t tag, const void *data, size_t count, ucp_datatype_t type)
{
    ucp_request_param_t param;

    prepare(&param, op, UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_DATATYPE);
    param.datatype = type;
    return outcome(ucp_tag_send_nbx(ep->ucp, data, count, tag, &param));
}

static inline int send_inline(rx_endpoint *ep, uint64_t tag, const char *data, size_t length)
{
    ucp_request_param_t param;

    param.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    return outcome(ucp_tag_send_nbx(ep->ucp, data, length, tag, &param));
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
static int retry_inline(rx_endpoint *ep, uint64_t tag, const char *data, size_t length)
{
    enum { RETRIES = 64 };
    int status = UCS_ERR_NO_RESOURCE;

    ep->worker->news = true; /* Go must learn that there was progress */
    for (int i = 0; i < RETRIES && status == UCS_ERR_NO_RESOURCE && !needs_slots(ep->worker); i++) {
        rx_progress(ep->worker, false);
        status = send_inline(ep, tag, data, length);
    }
    return status;
}

/* The bytes are copied only if UCX has to come back for them. The room for that
 * is made first, since a send cannot be taken back, and stays with op until used. */
static int send_copying_late(rx_endpoint *ep, rx_op *op, uint64_t tag, const char *data, size_t length)
{
    int status;

    if (op->copy_size <= length) {
        free(op->copy);
        op->copy      = malloc(length + 1);
        op->copy_size = op->copy != NULL ? length + 1 : 0;
    }
    if (op->copy == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    op->spans = (rx_spans){.list = op->spans.few, .count = 1, .size = length, .few = {{(uintptr_t)data, length}}};
    status    = send_typed(ep, op, tag, &op->spans, 1, ep->worker->spans_type);
    if (status == UCS_INPROGRESS) {
        op->spans.few[0].address = (uintptr_t)memcpy(op->copy, data, length);
    }
    return status;
}

/* UCX does not say which sizes go inline, so each endpoint learns them. It
 * tries the others now and then, in case a busy moment has misled it. */
static inline int send_small(rx_endpoint *ep, rx_op *op, uint64_t tag, const char *data, size_t length)
{
    enum { TRY_EVERY = 1024 };
    int status;

    if (length < ep->inline_below) {
        status = send_inline(ep, tag, data, length);
        if (status == UCS_ERR_NO_RESOURCE) {
            status = retry_inline(ep, tag, data, length);
        }
        return status == UCS_ERR_NO_RESOURCE ? send_copying_late(ep, op, tag, data, length) : status;
    }
    if (length < ep->not_inline_from || ++ep->not_tried % TRY_EVERY == 0) {
        status = send_inline(ep, tag, data, length);
        if (status != UCS_ERR_NO_RESOURCE) {
            ep->inline_below = length + 1;
            return status;
        }
    }
    status = send_copying_late(ep, op, tag, data, length);
    if (status == UCS_OK && length < ep->not_inline_from) {
        ep->not_inline_from = length;
    }
    return status;
}

/* For Go memory, which is not read after the call. The result is in op->status. */
void rx_send_small(uintptr_t ep, uintptr_t op, uint64_t tag, const char *data, size_t length)
{
    OWN_LOG;

    ((rx_op *)op)->status = send_small((rx_endpoint *)ep, (rx_op *)op, tag, data, length);
}

/* Stops at the first message that does not complete at once; the result is that one's. */
void rx_send_batch(uintptr_t handle, uintptr_t op, const rx_batched *batch, int count)
{
    OWN_LOG;
    rx_endpoint *ep = (rx_endpoint *)handle;
    int status      = UCS_OK, i;

    for (i = 0; i < count; i++) {
        status = send_small(ep, (rx_op *)op, batch[i].tag, batch[i].data, batch[i].length);
        if (status != UCS_OK) {
            break;
        }
    }
    ep->sent              = i;
    ((rx_op *)op)->status = status;
}

/* For a buffer, which UCX may register and read until op ends. */
int rx_send_direct(uintptr_t ep, uintptr_t op, uint64_t tag, const char *data, size_t length)
{
    OWN_LOG;

    return send_whole((rx_endpoint *)ep, (rx_op *)op, tag, data, length, NULL);
}

/* The same for op's spans. */
int rx_send_spans(uintptr_t ep, uintptr_t op, uint64_t tag)
{
    OWN_LOG;
    rx_spans *s = &((rx_op *)op)->spans;

    if (s->count == 0) {
        return send_whole((rx_endpoint *)ep, (rx_op *)op, tag, "", 0, NULL);
    }
    if (s->count == 1) {
        return send_whole((rx_endpoint *)ep, (rx_op *)op, tag, (char *)s->list->address, s->size, s->pinned);
    }
    return send_typed((rx_endpoint *)ep, (rx_op *)op, tag, s->list, s->count, ucp_dt_make_iov());
}

/* Copies from op's spans until op ends or they are changed. */
int rx_send_packed(uintptr_t handle, uintptr_t op, uint64_t tag, bool may_stream)
{
    OWN_LOG;
    rx_endpoint *ep = (rx_endpoint *)handle;
    rx_spans *s     = &((rx_op *)op)->spans;

    s->copier = may_stream ? &ep->copier : NULL;
    return send_typed(ep, (rx_op *)op, tag, s, 1, ep->worker->spans_type);
}

int rx_flush(rx_endpoint *ep, rx_op *op)
{
    OWN_LOG;
    ucp_request_param_t param;

    prepare(&param, op, 0);
    return outcome(ucp_ep_flush_nbx(ep->ucp, &param));
}
