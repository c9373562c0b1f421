/* The way in for active messages: a handler copies each into a slot of the
 * worker's inbox. Large data stays with its sender until Go fetches it. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>

/* UCX does not tell a handler the id. So the inbox lies at a multiple of this,
 * and a handler's argument is that address plus its id. */
#define IDS ((uintptr_t)1 << 16)

static rx_op *take_slot(rx_inbox *inbox, size_t header_size, size_t size)
{
    rx_queue *q = &inbox->queue;
    rx_op *slot;

    if (q->spare == NULL) {
        q->spare = rx_op_create(q->worker, 0);
        inbox->slots += q->spare != NULL;
    }
    slot = q->spare;
    if (slot == NULL || !rx_store_reserve(&slot->header, header_size) || !rx_store_reserve(&slot->copy, size)) {
        return NULL;
    }
    q->spare = slot->next;
    return slot;
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_size, void *data, size_t size,
                               const ucp_am_recv_param_t *param)
{
    unsigned id     = (uintptr_t)arg % IDS;
    rx_inbox *inbox = (rx_inbox *)((uintptr_t)arg - id);
    rx_worker *w    = inbox->queue.worker;
    bool offered    = (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) && size != 0;
    const rx_endpoint *sender;
    rx_op *slot;

    if (id == RX_NOTICE_ID && size == 0 && rx_notice_take(w, header, header_size, param)) {
        return UCS_OK;
    }
    slot = take_slot(inbox, header_size, offered ? 0 : size);
    if (slot == NULL) {
        w->starved = true;
        return offered ? UCS_ERR_REJECTED : UCS_OK;
    }
    memcpy(slot->header.bytes, header, header_size);
    memcpy(slot->copy.bytes, data, slot->copy.size);
    sender         = param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP ? rx_sender(w, param->reply_ep) : NULL;
    slot->tag      = id;
    slot->length   = size;
    slot->offer    = offered ? data : NULL;
    slot->sender   = sender != NULL ? sender->serial : 0;
    slot->capacity = w->request_size + sizeof(rx_op) + slot->header.room + slot->copy.room + (offered ? w->backlog.segment : 0);
    inbox->bytes += slot->capacity;
    inbox->waiting++;
    rx_deliver(&inbox->queue, slot);
    return offered ? UCS_INPROGRESS : UCS_OK;
}

/* Every id gets the handler. UCX drops a message that has none, and 1.13 may
 * crash on it, as it leaves the gaps of its table unset. */
ucs_status_t rx_inbox_create(rx_worker *w)
{
    OWN_LOG;
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .cb         = on_message,
    };
    ucs_status_t status = UCS_OK;
    void *memory;

    if (posix_memalign(&memory, IDS, sizeof(rx_inbox)) != 0) {
        return UCS_ERR_NO_MEMORY;
    }
    w->inbox  = memory;
    *w->inbox = (rx_inbox){.queue.worker = w};
    for (unsigned id = IDS; id-- > 0 && status == UCS_OK;) { /* downwards, so that the table grows once */
        param.id  = id;
        param.arg = (void *)((uintptr_t)memory + id);
        status    = ucp_worker_set_am_recv_handler(w->ucp, &param);
    }
    if (status != UCS_OK) {
        free(memory);
        w->inbox = NULL;
    }
    return status;
}

static void on_fetched(void *request, ucs_status_t status, size_t length, void *unused)
{
    rx_op *op = request;

    op->status = status;
    rx_end(op);
}

/* Receives a slot's offer into op's one span, which has the message's size.
 * Unless packed, UCX may register it. */
ucs_status_t rx_fetch(uintptr_t handle, uintptr_t slot, bool packed)
{
    OWN_LOG;
    rx_op *op                 = (rx_op *)handle;
    rx_spans *s               = &op->spans;
    void *offer               = ((rx_op *)slot)->offer;
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                        UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
        .request      = op,
        .cb.recv_am   = on_fetched,
        .memory_type  = UCS_MEMORY_TYPE_HOST,
        .datatype     = op->worker->spans_type,
        .memh         = s->pinned,
    };
    ucs_status_ptr_t result;

    ((rx_op *)slot)->offer = NULL;
    if (packed) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        result = ucp_am_recv_data_nbx(op->worker->ucp, offer, s, 1, &param);
    } else {
        param.op_attr_mask |= s->pinned != NULL ? UCP_OP_ATTR_FIELD_MEMH : 0;
        result = ucp_am_recv_data_nbx(op->worker->ucp, offer, (char *)s->list->address, s->size, &param);
    }
    return UCS_PTR_IS_ERR(result) ? UCS_PTR_STATUS(result) : UCS_OK;
}

/* Ends the send of a slot's offer without its data. */
void rx_refuse(rx_op *slot)
{
    OWN_LOG;

    ucp_am_data_release(slot->worker->ucp, slot->offer);
}
