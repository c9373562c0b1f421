/* The way in: posting receives, progress, and the list of what has arrived. */
#include "ucx.h"

inline void rx_queue_unlist(rx_op *op)
{
    rx_queue *q = op->queue;

    *op->link = op->next;
    if (op->next != NULL) {
        op->next->link = op->link;
    } else {
        q->end = op->link;
    }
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
    op->status = op->worker->fixes.cutting_off ? UCS_ERR_CONNECTION_RESET : status;
    op->tag    = info->sender_tag;
    op->length = info->length;
    if (q == NULL) {
        rx_end(op);
        return;
    }
    q->crowded_since = 0;
    rx_deliver(q, op);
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

HOT void post_spare(rx_queue *q, uint64_t mask)
{
    static const ucp_tag_recv_info_t nothing;
    rx_op *op = q->spare;
    ucp_request_param_t param;
    ucs_status_t status;

    q->spare = op->next;
    op->seq  = q->next_seq++;
    op->next = NULL;
    op->link = q->end;
    *q->end  = op;
    q->end   = &op->next;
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

/* Gives a spare slot to a message that is waiting in UCX, if it can. Nothing progresses
 * between the probe and the post, so the post matches the probed message. */
static __attribute__((noinline)) bool claim_one(rx_queue *q, bool patient)
{
    ucp_tag_recv_info_t info;

    if (ucp_tag_probe_nb(q->worker->ucp, q->tag, q->mask, 0, &info) == NULL) {
        return false;
    }
    if (q->spare == NULL || info.length < q->least || info.length > q->most) {
        q->blocked = true;
        if (q->sized && q->unfit == RX_UNFIT_NO) {
            q->unfit      = RX_UNFIT_NEW;
            q->unfit_size = info.length;
            q->unfit_tag  = info.sender_tag;
            q->worker->news |= RX_NEWS_TRAFFIC;
        }
        return false;
    }
    if (patient && waits_its_turn(q, info.length)) {
        return false;
    }
    q->unfit = RX_UNFIT_NO;
    post_spare(q, q->mask);
    return true;
}

/* Gives the number of messages that got a slot. Without a spare one, it looks only if Go has no news to take first. */
HOT unsigned claim(rx_queue *q, bool patient)
{
    unsigned claimed = 0;

    q->blocked = false;
    while ((q->spare != NULL || !q->worker->news) && claim_one(q, patient)) {
        claimed++;
    }
    return claimed;
}

static unsigned claim_all(rx_worker *w, bool patient)
{
    unsigned claimed = 0;

    for (rx_queue *q = w->queues; q != NULL; q = q->next) {
        claimed += claim(q, patient);
    }
    return claimed;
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
HOT unsigned progress(rx_worker *w, bool patient)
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

/* For a send that waits for its transport. */
void rx_progress(rx_worker *w)
{
    progress(w, false);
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

/* Posts the slots that were offered, and reports whether some queue is ready for a message.
 * Such a queue rarely has one waiting, so the look for that is left until nothing else comes. */
HOT bool refill(rx_worker *w, bool patient)
{
    bool ready = false;

    for (rx_queue *q = w->queues; q != NULL; q = q->next) {
        while (q->spare != NULL && q->posted < q->window) {
            post_spare(q, q->ahead_mask);
        }
        if (q->blocked || q->posted == 0) {
            claim(q, patient);
        } else {
            ready = true;
        }
    }
    return ready;
}

/* Follows a round that had these events. It progresses until there is news, spin_ns have passed
 * or another goroutine wants the lock, and gives the events of all rounds. */
static __attribute__((noinline)) int spin(rx_worker *w, unsigned events, int64_t spin_ns, int mode, const int32_t *contended)
{
    enum { CLOCK_EVERY = 16, CLOCK_FROM = 64, GATHER_ROUNDS = 16 };
    int gather       = mode == RX_GATHER ? GATHER_ROUNDS : 0;
    int64_t deadline = 0;
    int total        = events;

    for (unsigned round = 1;; round++) {
        if (w->news && (events == 0 || gather-- == 0 || !has_room(w))) {
            return total;
        }
        if (__atomic_load_n(contended, __ATOMIC_RELAXED) != 0 || (events != 0 && stalled(w))) {
            return total;
        }
        if (round >= CLOCK_FROM && round % CLOCK_EVERY == 0) {
            if (deadline == 0) {
                deadline = rx_now_ns() + spin_ns;
            } else if (rx_now_ns() >= deadline) {
                return total;
            }
        }
        events = progress(w, true);
        total += events;
    }
}

HOT int poll_until(rx_worker *w, int64_t spin_ns, int mode, const int32_t *contended)
{
    bool patient = spin_ns != 0;
    bool ready   = refill(w, patient);
    int events;

    if (mode != RX_FORCED && (w->news || (!ready && stalled(w)))) {
        return w->news ? 1 : RX_STALLED;
    }
    events = progress(w, patient) ?: claim_all(w, patient);
    if (patient && (!w->news || mode == RX_GATHER)) {
        events = spin(w, events, spin_ns, mode, contended);
    }
    return events ?: w->news && mode != RX_FORCED;
}

void rx_poll(uintptr_t worker, int64_t spin_ns, int mode, const int32_t *contended)
{
    OWN_LOG;
    rx_worker *w = (rx_worker *)worker;

    w->polled = poll_until(w, spin_ns, mode, contended);
}
