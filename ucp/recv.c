#include "ucx.h"

void rx_queue_unlist(rx_op *op)
{
    rx_queue *q = op->queue;

    *(op->prev != NULL ? &op->prev->next : &q->oldest) = op->next;
    *(op->next != NULL ? &op->next->prev : &q->newest) = op->prev;
    q->posted--;
}

static void on_recv(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *unused)
{
    rx_op *op   = request;
    rx_queue *q = op->queue;

    if (q != NULL && !op->abandoned) {
        rx_queue_unlist(op);
    }
    op->abandoned = 0;
    if (op->cancelling) {
        op->cancelling = 0;
        return;
    }
    if (q != NULL) {
        q->crowded_since = 0;
    }
    op->status = status;
    op->tag    = info->sender_tag;
    op->length = info->length;
    rx_append(q != NULL ? &q->done : &op->worker->done, op);
}

ucs_status_t rx_recv(rx_op *op, uint64_t tag, uint64_t mask)
{
    ucp_request_param_t param;
    ucs_status_ptr_t result;

    /* Without NO_IMM_CMPL, UCX 1.13 may complete at once and never say what arrived. */
    param.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_CALLBACK |
                         UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    param.request      = op;
    param.cb.recv      = on_recv;
    param.memory_type  = UCS_MEMORY_TYPE_HOST;
    result             = ucp_tag_recv_nbx(op->worker->ucp, op->data, op->capacity, tag, mask, &param);
    return UCS_PTR_IS_ERR(result) ? UCS_PTR_STATUS(result) : UCS_OK;
}

/* UCX calls back inline for a receive that no message has matched, and ignores
 * the cancel otherwise. */
int rx_recv_cancel(rx_op *op)
{
    int cancelled;

    op->cancelling = 1;
    ucp_request_cancel(op->worker->ucp, op);
    cancelled      = !op->cancelling;
    op->cancelling = 0;
    return cancelled;
}

static void post_spare(rx_queue *q)
{
    static const ucp_tag_recv_info_t nothing;
    rx_op *op = q->spare;
    ucs_status_t status;

    q->spare = op->next;
    op->seq  = q->next_seq++;
    op->next = NULL;
    op->prev = q->newest;
    *(q->newest != NULL ? &q->newest->next : &q->oldest) = op;
    q->newest = op;
    q->posted++;
    if ((status = rx_recv(op, q->tag, q->mask)) != UCS_OK) {
        on_recv(op, status, &nothing, NULL);
    }
}

/* Large messages that all arrive at once go round more memory than the cache
 * holds, so while a caller polls, further ones wait for a warm buffer. Not for
 * long, since the senders of those under way may have stopped. */
static int waits_its_turn(rx_queue *q, size_t length)
{
    enum { UNDER_WAY_BYTES = 1 << 20, PATIENCE_NS = 4000000 };

    if (q->posted < 2 || length < UNDER_WAY_BYTES / (size_t)q->posted) {
        return 0;
    }
    if (q->crowded_since == 0) {
        q->crowded_since = rx_now_ns();
    }
    return rx_now_ns() - q->crowded_since < PATIENCE_NS;
}

/* Gives spare slots to messages that are waiting in UCX. Nothing progresses
 * between the probe and the post, so the post matches the probed message. */
void rx_queue_claim(rx_queue *q, int patient)
{
    ucp_tag_recv_info_t info;

    q->blocked = 0;
    while (q->spare != NULL || !q->worker->news) {
        if (ucp_tag_probe_nb(q->worker->ucp, q->tag, q->mask, 0, &info) == NULL) {
            return;
        }
        if (q->spare == NULL || info.length < q->least || info.length > q->most) {
            q->blocked = 1;
            if (q->sized && q->unfit == RX_UNFIT_NO) {
                q->unfit        = RX_UNFIT_NEW;
                q->unfit_size   = info.length;
                q->worker->news = 1;
            }
            return;
        }
        if (patient && waits_its_turn(q, info.length)) {
            return;
        }
        post_spare(q);
    }
}

void rx_queue_fill(rx_queue *q, int patient)
{
    while (q->spare != NULL && q->posted < q->window) {
        post_spare(q);
    }
    rx_queue_claim(q, patient);
}

/* Turns unmatched receives into spares. Oldest first, which UCX finds at once. */
void rx_queue_withdraw(rx_queue *q)
{
    for (rx_op *op = q->oldest, *next; op != NULL; op = next) {
        next = op->next;
        if (rx_recv_cancel(op)) {
            op->next = q->spare;
            q->spare = op;
        }
    }
}
