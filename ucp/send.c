/* Each function returns UCS_OK if UCX is done, UCS_INPROGRESS if op will be
 * finished later, or an error. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>

static void on_send(void *request, ucs_status_t status, void *unused)
{
    rx_op_finish(request, status);
}

static inline int outcome(ucs_status_ptr_t result)
{
    return UCS_PTR_IS_PTR(result) ? UCS_INPROGRESS : UCS_PTR_STATUS(result);
}

static inline void prepare(ucp_request_param_t *param, uintptr_t op, uint32_t attrs)
{
    param->op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_CALLBACK | attrs;
    param->request      = (void *)op;
    param->cb.send      = on_send;
    param->memory_type  = UCS_MEMORY_TYPE_HOST;
}

/* For C memory, which UCX may register and read until op ends. */
int rx_send_direct(uintptr_t ep, uintptr_t op, uint64_t tag, const char *data, size_t length)
{
    ucp_request_param_t param;

    prepare(&param, op, UCP_OP_ATTR_FIELD_MEMORY_TYPE);
    return outcome(ucp_tag_send_nbx((ucp_ep_h)ep, data, length, tag, &param));
}

/* For Go memory, which is not read after the call: it goes inline or is copied. */
static inline int send_small(uintptr_t ep, uintptr_t handle, uint64_t tag, const char *data, size_t length)
{
    rx_op *op = (rx_op *)handle;
    ucp_request_param_t param;
    int status;

    param.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    status             = outcome(ucp_tag_send_nbx((ucp_ep_h)ep, data, length, tag, &param));
    if (status != UCS_ERR_NO_RESOURCE) {
        return status;
    }
    if ((op->copy = malloc(length + 1)) == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    memcpy(op->copy, data, length);
    if ((status = rx_send_direct(ep, handle, tag, op->copy, length)) != UCS_INPROGRESS) {
        free(op->copy);
        op->copy = NULL;
    }
    return status;
}

/* Leaves its result in op->status. */
void rx_send_small(uintptr_t ep, uintptr_t op, uint64_t tag, const char *data, size_t length)
{
    ((rx_op *)op)->status = send_small(ep, op, tag, data, length);
}

/* Stops at the first message that does not complete at once; the result is that one's. */
int rx_send_batch(uintptr_t ep, uintptr_t op, const rx_batched *batch, int count, int *sent)
{
    int status = UCS_OK, i;

    for (i = 0; i < count; i++) {
        if ((status = send_small(ep, op, batch[i].tag, batch[i].data, batch[i].length)) != UCS_OK) {
            break;
        }
    }
    *sent = i;
    return status;
}

/* The slice datatype copies from op->data straight into UCX's segments. UCX
 * never learns the address, so it cannot register it, and a cancelled send can
 * point op->data at a copy. */
static void *slice_start(void *context, const void *op, size_t count)
{
    return (void *)op;
}

static size_t slice_size(void *op)
{
    return ((rx_op *)op)->length;
}

static size_t slice_pack(void *state, size_t offset, void *dest, size_t most)
{
    rx_op *op = state;
    size_t n  = op->length - offset < most ? op->length - offset : most;

    if (op->data != NULL) { /* NULL once the endpoint is gone */
        rx_copy(&op->via->copier, dest, op->data + offset, n);
    }
    return n;
}

static void slice_finish(void *op)
{
}

ucs_status_t rx_slice_type_create(ucp_datatype_t *type)
{
    static const ucp_generic_dt_ops_t ops = {
        .start_pack = slice_start, .packed_size = slice_size, .pack = slice_pack, .finish = slice_finish};

    return ucp_dt_create_generic(&ops, NULL, type);
}

/* For pinned Go memory, which is read until op ends or op->data is changed. */
int rx_send_slice(uintptr_t ep, uintptr_t handle, uint64_t tag, const char *data, size_t length)
{
    rx_op *op = (rx_op *)handle;
    ucp_request_param_t param;

    op->data   = (char *)data;
    op->length = length;
    prepare(&param, handle, UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_DATATYPE);
    param.datatype = op->worker->slice_type;
    return outcome(ucp_tag_send_nbx((ucp_ep_h)ep, op, 1, tag, &param));
}

int rx_flush(uintptr_t ep, uintptr_t op)
{
    ucp_request_param_t param;

    prepare(&param, op, 0);
    return outcome(ucp_ep_flush_nbx((ucp_ep_h)ep, &param));
}
