#include "ucx.h"

#include <stdlib.h>
#include <string.h>

#define CACHE_LINE 64

/* ucp_worker_create never returns if an RDMA device cannot pin its first
 * buffers, which take less than this. Other transports pin nothing. */
#define FIRST_BUFFERS ((size_t)1 << 20)

static ucs_status_t try_pinning(ucp_context_h context)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address    = rx_map(FIRST_BUFFERS),
        .length     = FIRST_BUFFERS,
    };
    ucs_status_t status;
    ucp_mem_h memory;

    if (params.address == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    if ((status = ucp_mem_map(context, &params, &memory)) == UCS_OK) {
        status = ucp_mem_unmap(context, memory);
    }
    rx_unmap(params.address, FIRST_BUFFERS);
    return status;
}

ucs_status_t rx_worker_create(ucp_context_h context, rx_worker **worker, int *fd, rx_said *said)
{
    ucp_context_attr_t attr    = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    ucp_worker_params_t params = {
        .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_FLAGS,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED,
        /* UCX's own requests for a dead peer may never end. */
        .flags       = UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK,
    };
    rx_worker *w = calloc(1, sizeof(*w));
    ucs_status_t status;

    if (w == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    rx_log_capture(said);
    if ((status = ucp_context_query(context, &attr)) == UCS_OK &&
        (status = try_pinning(context)) == UCS_OK &&
        (status = rx_slice_type_create(&w->slice_type)) == UCS_OK &&
        (status = ucp_worker_create(context, &params, &w->ucp)) == UCS_OK &&
        (status = ucp_worker_get_efd(w->ucp, fd)) == UCS_OK) {
        status = rx_notice_listen(w);
    }
    rx_log_capture(NULL);
    if (status != UCS_OK) {
        rx_worker_destroy(w);
        return status;
    }
    w->request_size = attr.request_size;
    *worker         = w;
    return UCS_OK;
}

void rx_worker_destroy(rx_worker *w)
{
    if (w->ucp != NULL) {
        rx_teardown(w->ucp);
    }
    rx_listeners_free(w);
    if (w->slice_type != 0) {
        ucp_dt_destroy(w->slice_type);
    }
    free(w);
}

rx_op *rx_op_create(rx_worker *w, int32_t id)
{
    size_t size = w->request_size + sizeof(rx_op);
    void *base;
    rx_op *op;

    if (posix_memalign(&base, CACHE_LINE, size) != 0) {
        return NULL;
    }
    memset(base, 0, size);
    op         = (rx_op *)((char *)base + w->request_size);
    op->base   = base;
    op->worker = w;
    op->id     = id;
    return op;
}

void rx_op_destroy(rx_op *op)
{
    free(op->copy);
    free(op->base);
}

void rx_op_finish(rx_op *op, ucs_status_t status)
{
    free(op->copy);
    op->copy   = NULL;
    op->status = status;
    rx_append(&op->worker->done, op);
}

/* Progress with nowhere to put messages would move the senders' whole backlog
 * into this process, so it stops while every queue is full. */
static int stalled(const rx_worker *w)
{
    int blocked = 0;

    if (w->pending != 0) {
        return 0;
    }
    for (const rx_queue *q = w->queues; q != NULL; q = q->next) {
        if (q->blocked ? q->posted != 0 && q->wanted != 0
                       : q->posted != 0 || q->spare != NULL || q->sized) {
            return 0;
        }
        blocked |= q->blocked;
    }
    return blocked;
}

/* Posts what was offered, then progresses until there is news, spin_ns have
 * passed or another goroutine wants the lock. */
static inline int poll_until(rx_worker *w, int64_t spin_ns, int greedy, const int32_t *contended)
{
    enum { CLOCK_EVERY = 16, CLOCK_FROM = 64, GREEDY_ROUNDS = 16, ROUND_TAKES = 16 };
    int64_t deadline = 0;
    int result       = 0;

    for (rx_queue *q = w->queues; q != NULL; q = q->next) {
        rx_queue_fill(q, spin_ns != 0);
    }
    if (w->news) {
        return RX_ACTIVE;
    }
    if (stalled(w)) {
        return RX_STALLED;
    }
    greedy *= GREEDY_ROUNDS;
    for (unsigned round = 1;; round++) {
        if (ucp_worker_progress(w->ucp) != 0) {
            result = RX_ACTIVE;
            for (rx_queue *q = w->queues; q != NULL; q = q->next) {
                rx_queue_claim(q, spin_ns != 0);
                if (q->posted < ROUND_TAKES && q->spare == NULL) {
                    greedy = 0; /* a message without a receive takes UCX's slow path */
                }
            }
            if (w->news ? greedy-- <= 0 : stalled(w)) {
                return result;
            }
        } else if (w->news) {
            return RX_ACTIVE;
        }
        if (spin_ns == 0 || __atomic_load_n(contended, __ATOMIC_RELAXED) != 0) {
            return result;
        }
        if (round >= CLOCK_FROM && round % CLOCK_EVERY == 0) {
            if (deadline == 0) {
                deadline = rx_now_ns() + spin_ns;
            } else if (rx_now_ns() >= deadline) {
                return result;
            }
        }
    }
}

void rx_poll(uintptr_t worker, int64_t spin_ns, int greedy, const int32_t *contended)
{
    rx_worker *w = (rx_worker *)worker;

    w->polled = poll_until(w, spin_ns, greedy, contended);
}
