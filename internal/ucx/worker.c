#include "ucx.h"

#include <stdlib.h>
#include <string.h>

#define CACHE_LINE 64

/* An active message of up to the largest header is copied on arrival. Large TCP segments must not raise that. */
#define MOST_HEADER 8192

/* ucp_worker_create never returns if an RDMA device cannot pin its first
 * buffers, which take less than this. Other transports pin nothing. */
#define FIRST_BUFFERS ((size_t)1 << 20)

static ucs_status_t try_pinning(ucp_context_h context)
{
    char *data = rx_map(FIRST_BUFFERS, true);
    ucs_status_t status;

    if (data == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    status = rx_pin_briefly(context, data, FIRST_BUFFERS);
    rx_unmap(data, FIRST_BUFFERS);
    return status;
}

/* On failure too, the caller destroys the worker, if it is not NULL. */
ucs_status_t rx_worker_create(ucp_context_h context, rx_worker_config config, rx_worker **worker, int *fd, rx_log *log)
{
    CAPTURE_LOG(log);
    ucp_context_attr_t attr    = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    ucp_worker_attr_t limits   = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    ucp_worker_params_t params = {
        .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_FLAGS | UCP_WORKER_PARAM_FIELD_CLIENT_ID,
        .client_id   = config.greeting, /* a listener sees it before it accepts */
        .thread_mode = UCS_THREAD_MODE_SERIALIZED,
        /* UCX's own requests for a dead peer may never end. */
        .flags       = UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK,
    };
    rx_worker *w = calloc(1, sizeof(*w));
    ucs_status_t status;

    *worker = w;
    if (w == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    w->fixes       = (fix_worker){.guard = config.guard, .repair = config.repair, .ignore_pids = config.ignore_pids,
                                  .addresses = config.addresses};
    w->backlog     = (fix_backlog){.readable = config.count_backlog, .segment = config.segment};
    w->marks_large = config.marks_large;
    w->max_backlog = config.max_backlog;
    if ((status = ucp_context_query(context, &attr)) != UCS_OK ||
        (status = try_pinning(context)) != UCS_OK ||
        (status = rx_spans_type_create(&w->spans_type)) != UCS_OK ||
        (status = fix_worker_create(&w->fixes, context, &params, &w->ucp)) != UCS_OK ||
        (status = ucp_worker_query(w->ucp, &limits)) != UCS_OK ||
        (status = ucp_worker_get_efd(w->ucp, fd)) != UCS_OK) {
        return status;
    }
    w->request_size = attr.request_size;
    w->max_header   = limits.max_am_header < MOST_HEADER ? limits.max_am_header : MOST_HEADER;
    return rx_notice_listen(w, config.greeting);
}

ucs_status_t rx_worker_address(rx_worker *w, bool network_only, char *address, size_t *size)
{
    OWN_LOG;
    size_t room            = *size;
    ucp_worker_attr_t attr = {
        .field_mask    = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = network_only ? UCP_WORKER_ADDRESS_FLAG_NET_ONLY : 0,
    };
    ucs_status_t status = ucp_worker_query(w->ucp, &attr);

    if (status != UCS_OK) {
        return status;
    }
    *size = attr.address_length;
    memcpy(address, attr.address, *size < room ? *size : room);
    ucp_worker_release_address(w->ucp, attr.address);
    return *size <= room ? UCS_OK : UCS_ERR_EXCEEDS_LIMIT;
}

ucs_status_t rx_worker_arm(rx_worker *w)
{
    OWN_LOG;
    ucs_status_t status = ucp_worker_arm(w->ucp);

    return status == UCS_OK && w->fixes.fifo != NULL && !fix_fifo_will_wake(w->fixes.fifo) ? UCS_ERR_BUSY : status;
}

bool rx_worker_repair(rx_worker *w)
{
    OWN_LOG;
    fix_fifo *fifo = w->fixes.fifo;

    return fifo != NULL && (fix_fifo_repair(fifo) || fix_end_cut_off(fifo, w->ucp));
}

void rx_worker_destroy(rx_worker *w)
{
    OWN_LOG;

    if (w->ucp != NULL) {
        ucp_worker_destroy(w->ucp);
    }
    if (w->spans_type != 0) {
        ucp_dt_destroy(w->spans_type);
    }
    free(w);
}

size_t rx_op_size(rx_worker *w)
{
    return (w->request_size + sizeof(rx_op) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

rx_op *rx_op_place(rx_worker *w, char *memory, int32_t id)
{
    rx_op *op = (rx_op *)(memory + w->request_size);

    memset(memory, 0, rx_op_size(w));
    op->worker = w;
    op->id     = id;
    return op;
}

rx_op *rx_op_create(rx_worker *w, int32_t id)
{
    void *base;
    rx_op *op;

    /* UCX's hooks can replace this and free, but not aligned_alloc. */
    if (posix_memalign(&base, CACHE_LINE, rx_op_size(w)) != 0) {
        return NULL;
    }
    op       = rx_op_place(w, base, id);
    op->base = base;
    return op;
}

void rx_op_destroy(rx_op *op)
{
    rx_spans_free(&op->spans);
    free(op->copy.bytes);
    free(op->header.bytes);
    free(op->base);
}

/* One byte more, so that even an empty store has an address. */
bool rx_store_grow(rx_store *store, size_t size)
{
    free(store->bytes);
    store->bytes = malloc(size + 1);
    store->room  = store->bytes != NULL ? size + 1 : 0;
    return store->bytes != NULL;
}
