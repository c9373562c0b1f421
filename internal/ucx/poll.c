/* The way in: posting receives, progress, and the list of what has arrived. */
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
    op->abandoned = false;
    if (op->cancelling) {
        op->cancelling           = false;
        op->worker->match_offset = (uintptr_t)info - (uintptr_t)op;
        return;
    }
    if (q != NULL) {
        q->crowded_since = 0;
    }
    op->status = op->worker->fixes.cutting_off ? UCS_ERR_CONNECTION_RESET : status;
    op->tag    = info->sender_tag;
    op->length = info->length;
    rx_append(q != NULL ? &q->done : &op->worker->done, op);
}

/* The caller has set param's mask, and the fields that it names. */
static inline ucs_status_t start_recv(rx_op *op, uint64_t tag, uint64_t mask, void *data, size_t count,
                                      ucp_request_param_t *param)
{
    ucs_status_ptr_t result;

    /* Without NO_IMM_CMPL, UCX 1.13 may complete at once and never say what arrived. */
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_CALLBACK |
                           UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    param->request     = op;
    param->cb.recv     = on_recv;
    param->memory_type = UCS_MEMORY_TYPE_HOST;
    if (op->worker->backlog.bytes != 0) {
        fix_backlog_take(&op->worker->backlog, op->worker->ucp, tag, mask);
    }
    result = ucp_tag_recv_nbx(op->worker->ucp, data, count, tag, mask, param);
    return UCS_PTR_IS_ERR(result) ? UCS_PTR_STATUS(result) : UCS_OK;
}

/* Receives into op's spans. Unless packed, there is one, which UCX may register. */
ucs_status_t rx_recv(uintptr_t handle, uint64_t tag, uint64_t mask, bool packed)
{
    OWN_LOG;
    rx_op *op                 = (rx_op *)handle;
    rx_spans *s               = &op->spans;
    ucp_request_param_t param = {.datatype = op->worker->spans_type, .memh = s->pinned};

    if (packed) {
        param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
        return start_recv(op, tag, mask, s, 1, &param);
    }
    param.op_attr_mask = s->pinned != NULL ? UCP_OP_ATTR_FIELD_MEMH : 0;
    return start_recv(op, tag, mask, (char *)s->list->address, s->size, &param);
}

bool rx_probe(rx_worker *w, uint64_t tag, uint64_t mask, ucp_tag_recv_info_t *info)
{
    OWN_LOG;

    return ucp_tag_probe_nb(w->ucp, tag, mask, 0, info) != NULL;
}

/* UCX calls back inline for a receive that no message has matched, and ignores
 * the cancel otherwise. */
bool rx_recv_cancel(rx_op *op)
{
    OWN_LOG;
    bool cancelled;

    op->cancelling = true;
    ucp_request_cancel(op->worker->ucp, op);
    cancelled      = !op->cancelling;
    op->cancelling = false;
    return cancelled;
}

/* Gives the size of the message that a pending receive has matched. UCX's callbacks point at its note of
 * that, within the request. Until one has shown where that is, it gives the size of the buffer. */
size_t rx_matched_size(rx_op *op)
{
    ptrdiff_t offset = op->worker->match_offset;
    size_t size;

    if (offset >= 0 || (size_t)-offset > op->worker->request_size) {
        return op->capacity;
    }
    size = ((const ucp_tag_recv_info_t *)((char *)op + offset))->length;
    return size < op->capacity ? size : op->capacity;
}

static void post_spare(rx_queue *q, uint64_t mask)
{
    static const ucp_tag_recv_info_t nothing;
    rx_op *op = q->spare;
    ucp_request_param_t param;
    ucs_status_t status;

    q->spare = op->next;
    op->seq  = q->next_seq++;
    op->next = NULL;
    op->prev = q->newest;
    *(q->newest != NULL ? &q->newest->next : &q->oldest) = op;
    q->newest = op;
    q->posted++;
    param.op_attr_mask = 0;
    status             = start_recv(op, q->tag, mask, op->data, op->capacity, &param);
    if (status != UCS_OK) {
        on_recv(op, status, &nothing, NULL);
    }
}

/* Large messages that all arrive at once go round more memory than the cache
 * holds, so while a caller polls, further ones wait for a warm buffer. Not for
 * long, since the senders of those under way may have stopped. */
static bool waits_its_turn(rx_queue *q, size_t length)
{
    enum { UNDER_WAY_BYTES = 1 << 20, PATIENCE_NS = 4000000 };

    if (q->posted < 2 || length < UNDER_WAY_BYTES / (size_t)q->posted) {
        return false;
    }
    if (q->crowded_since == 0) {
        q->crowded_since = rx_now_ns();
    }
    return rx_now_ns() - q->crowded_since < PATIENCE_NS;
}

/* Gives spare slots to messages that are waiting in UCX. Nothing progresses
 * between the probe and the post, so the post matches the probed message. */
static inline void claim(rx_queue *q, bool patient)
{
    ucp_tag_recv_info_t info;

    q->blocked = false;
    while (q->spare != NULL || !q->worker->news) {
        if (ucp_tag_probe_nb(q->worker->ucp, q->tag, q->mask, 0, &info) == NULL) {
            return;
        }
        if (q->spare == NULL || info.length < q->least || info.length > q->most) {
            q->blocked = true;
            if (q->sized && q->unfit == RX_UNFIT_NO) {
                q->unfit        = RX_UNFIT_NEW;
                q->unfit_size   = info.length;
                q->unfit_tag    = info.sender_tag;
                q->worker->news = true;
            }
            return;
        }
        if (patient && waits_its_turn(q, info.length)) {
            return;
        }
        q->unfit = RX_UNFIT_NO;
        post_spare(q, q->mask);
    }
}

/* Gives op to the message that the queue has reported as unfit. */
void rx_queue_post(uintptr_t handle)
{
    OWN_LOG;
    rx_op *op   = (rx_op *)handle;
    rx_queue *q = op->queue;

    op->next = q->spare;
    q->spare = op;
    q->unfit = RX_UNFIT_NO;
    post_spare(q, q->mask);
    claim(q, false);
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

/* Progress with nowhere to put messages would move the senders' whole backlog
 * into this process, so it stops while every queue is full. */
static bool stalled(const rx_worker *w)
{
    bool blocked = w->inbox != NULL;

    if (w->pending != 0 || (w->inbox != NULL && w->inbox->waiting < RX_INBOX_DEPTH)) {
        return false;
    }
    for (const rx_queue *q = w->queues; q != NULL; q = q->next) {
        if (q->blocked ? q->posted != 0 && q->wanted != 0
                       : q->posted != 0 || q->spare != NULL || q->sized) {
            return false;
        }
        blocked |= q->blocked;
    }
    return blocked;
}

/* The only call of UCX's progress. */
inline unsigned rx_progress(rx_worker *w, bool patient)
{
    unsigned events;

    rx_log_starved = false;
    events         = ucp_worker_progress(w->ucp);
    if (w->askers != NULL) {
        events += rx_flow_answer(w);
    }
    if (events == 0) {
        return 0;
    }
    w->starved |= rx_log_starved;
    for (rx_queue *q = w->queues; q != NULL; q = q->next) {
        if (q->blocked && q->posted == 0) {
            q->overflow += events;
        }
        claim(q, patient);
    }
    return events;
}

/* A message that finds no receive takes UCX's slow path, so gathering stops
 * when a queue could not take another round. */
static bool has_room(const rx_worker *w)
{
    enum { ROUND_TAKES = 16 };

    for (const rx_queue *q = w->queues; q != NULL; q = q->next) {
        if (q->posted < ROUND_TAKES && q->spare == NULL) {
            return false;
        }
    }
    return true;
}

/* Posts what was offered, then progresses until there is news, spin_ns have
 * passed or another goroutine wants the lock. */
static inline int poll_until(rx_worker *w, int64_t spin_ns, int mode, const int32_t *contended)
{
    enum { CLOCK_EVERY = 16, CLOCK_FROM = 64, GATHER_ROUNDS = 16 };
    int gather       = mode == RX_GATHER ? GATHER_ROUNDS : 0;
    int64_t deadline = 0;
    int total        = 0;

    for (rx_queue *q = w->queues; q != NULL; q = q->next) {
        while (q->spare != NULL && q->posted < q->window) {
            post_spare(q, q->ahead_mask);
        }
        claim(q, spin_ns != 0);
    }
    if (mode != RX_FORCED && (w->news || stalled(w))) {
        return w->news ? 1 : RX_STALLED;
    }
    for (unsigned round = 1;; round++) {
        unsigned events = rx_progress(w, spin_ns != 0);

        total += events;
        if (w->news && (events == 0 || gather-- == 0 || !has_room(w))) {
            return total ?: mode != RX_FORCED;
        }
        if (spin_ns == 0 || __atomic_load_n(contended, __ATOMIC_RELAXED) != 0 || (events != 0 && stalled(w))) {
            return total;
        }
        if (round >= CLOCK_FROM && round % CLOCK_EVERY == 0) {
            if (deadline == 0) {
                deadline = rx_now_ns() + spin_ns;
            } else if (rx_now_ns() >= deadline) {
                return total;
            }
        }
    }
}

void rx_poll(uintptr_t worker, int64_t spin_ns, int mode, const int32_t *contended)
{
    OWN_LOG;
    rx_worker *w = (rx_worker *)worker;

    w->polled = poll_until(w, spin_ns, mode, contended);
}
