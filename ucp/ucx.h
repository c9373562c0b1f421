/* The C half of package ucp. Unless noted, a function needs its worker's lock.
 * Hot calls take handles as uintptr_t and leave their result in a field, which
 * spares cgo's pointer check and its stack check. */
#ifndef UCXRX_UCX_H
#define UCXRX_UCX_H

#include <stdint.h>
#include <time.h>
#include <ucp/api/ucp.h>

typedef struct rx_worker rx_worker;
typedef struct rx_queue rx_queue;
typedef struct rx_op rx_op;

/* Ended operations, oldest first, linked by next. */
typedef struct {
    rx_op *head, *tail;
} rx_list;

/* What copy.c has learnt about one peer. */
typedef struct {
    int32_t cost[2]; /* of plain and of streaming stores, in ns for 4 KiB */
    uint32_t copies;
} rx_copier;

/* One operation. UCX's request lies directly in front of it, so no operation
 * allocates one and no request is left to free when the worker goes. */
struct rx_op {
    rx_op *next, *prev;
    rx_worker *worker;
    rx_queue *queue; /* of a slot */
    char *data;
    size_t capacity;
    size_t length;
    uint64_t tag;
    uint64_t seq;
    void *copy; /* malloc'ed bytes of a send, freed when it ends */
    rx_op *via; /* of a packed send: its endpoint's failure operation */
    rx_copier copier; /* of that one */
    void *base; /* start of the allocation */
    int32_t id;
    int32_t status;
    uint8_t abandoned;  /* not in its queue's posted list */
    uint8_t cancelling; /* tells our cancel from UCX's, which means a dead sender */
};

struct rx_queue {
    rx_queue *next;
    rx_worker *worker;
    uint64_t tag, mask;
    rx_op *spare;           /* offered and not posted: a stack, for warm caches */
    rx_op *oldest, *newest; /* posted, in match order */
    rx_list done;
    uint64_t next_seq;
    size_t least, most; /* sizes that the spare slots accept */
    size_t unfit_size;
    int64_t crowded_since; /* when a large message began to wait for its turn, or 0 */
    int32_t posted, window;
    int32_t wanted;  /* goroutines waiting on it */
    uint8_t sized;   /* reports messages that it has no slot for */
    uint8_t blocked; /* a message waits for a slot */
    uint8_t unfit;   /* RX_UNFIT_* */
};

enum { RX_UNFIT_NO, RX_UNFIT_NEW, RX_UNFIT_TOLD };

struct rx_worker {
    ucp_worker_h ucp;
    size_t request_size;
    ucp_datatype_t slice_type;
    rx_queue *queues;
    struct rx_listener *closed_listeners;
    rx_op *endpoints; /* their failure operations, linked by prev, with the handle in data */
    rx_list done;
    int32_t pending; /* operations, other than slots, that need progress */
    uint8_t polled;  /* rx_poll's result: RX_ACTIVE, RX_STALLED or 0 */
    uint8_t news;    /* Go has something to collect */
    uint8_t pinged;  /* a canary's message has arrived */
};

static inline void rx_append(rx_list *list, rx_op *op)
{
    op->next = NULL;
    if (list->head == NULL) {
        list->head = op;
    } else {
        list->tail->next = op;
    }
    list->tail       = op;
    op->worker->news = 1;
}

static inline int64_t rx_now_ns(void)
{
    struct timespec t;

    clock_gettime(CLOCK_MONOTONIC, &t);
    return (int64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

/* What UCX logged, at warning level or worse, during one call. */
typedef struct {
    char text[1024];
} rx_said;

/* log.c; thread-safe */
void rx_log_install(void);
void rx_log_to(int fd);
void rx_log_capture(rx_said *said);
void rx_log_expect_errors(int expect);

/* rebind.c; thread-safe. The list ends with a NULL name. */
typedef struct {
    const char *name;
    void *wrapper;
} rx_import;
void rx_rebind(const rx_import *imports);

/* keepalive.c */
void rx_keepalive_install(void);

/* ucx113.c */
void rx_ucx113_install(void);
void rx_teardown(ucp_worker_h worker);

/* leak.c; thread-safe */
void rx_leak_install(void);
void rx_leak_watch(const char *format);

/* cloexec.c; thread-safe */
void rx_cloexec_install(void);

/* settings.c; thread-safe */
void rx_load_modules(void);
ucs_status_t rx_setting_check(const char *name, const char *value, char *spelled, size_t size);
ucs_status_t rx_transport_setting(const char *transport, const char *settings, const char *name,
                                  char *value, size_t size);
ucs_status_t rx_context_create(const char *settings, ucp_context_h *context, rx_said *said);

/* memory.c; thread-safe */
char *rx_map(size_t size);
void rx_trim(char *data, size_t size);
void rx_unmap(char *data, size_t size);

/* copy.c */
void rx_copy(rx_copier *copier, char *to, const char *from, size_t n);

/* worker.c */
enum { RX_ACTIVE = 1, RX_STALLED = 2 };
ucs_status_t rx_worker_create(ucp_context_h context, rx_worker **worker, int *fd, rx_said *said);
void rx_worker_destroy(rx_worker *worker);
rx_op *rx_op_create(rx_worker *worker, int32_t id);
void rx_op_destroy(rx_op *op);
void rx_op_finish(rx_op *op, ucs_status_t status);
void rx_poll(uintptr_t worker, int64_t spin_ns, int greedy, const int32_t *contended);

/* recv.c */
void rx_queue_fill(rx_queue *queue, int patient);
void rx_queue_claim(rx_queue *queue, int patient);
void rx_queue_unlist(rx_op *op);
void rx_queue_withdraw(rx_queue *queue);
ucs_status_t rx_recv(rx_op *op, uint64_t tag, uint64_t mask);
int rx_recv_cancel(rx_op *op);

/* send.c */
#define RX_SMALL_MAX 16384
#define RX_BATCH_BYTES 64
typedef struct {
    uint64_t tag;
    uint64_t length;
    char data[RX_BATCH_BYTES];
} rx_batched;
ucs_status_t rx_slice_type_create(ucp_datatype_t *type);
void rx_send_small(uintptr_t ep, uintptr_t op, uint64_t tag, const char *data, size_t length);
int rx_send_direct(uintptr_t ep, uintptr_t op, uint64_t tag, const char *data, size_t length);
int rx_send_slice(uintptr_t ep, uintptr_t op, uint64_t tag, const char *data, size_t length);
int rx_send_batch(uintptr_t ep, uintptr_t op, const rx_batched *batch, int count, int *sent);
int rx_flush(uintptr_t ep, uintptr_t op);

/* endpoint.c */
ucs_status_t rx_connect(rx_op *failure, const char *address, int detect, ucp_ep_h *ep, rx_said *said);
ucs_status_t rx_dial(rx_op *failure, const char *address, socklen_t length, int detect, ucp_ep_h *ep, rx_said *said);
ucs_status_t rx_accept(rx_op *failure, ucp_conn_request_h request, int detect, ucp_ep_h *ep, rx_said *said);
int rx_is_ours(const rx_worker *worker, ucp_ep_h ep);
void rx_close(ucp_ep_h ep, int force);
void rx_disconnect(rx_op *failure, int force);
char *rx_describe(ucp_ep_h ep, ucp_context_h context);

/* listener.c */
#define RX_BACKLOG 128
typedef struct rx_listener {
    struct rx_listener *next; /* among the worker's closed ones */
    void *kept[32];           /* UCX's memory, once closed */
    unsigned kept_count;
    uint8_t closed;
    ucp_listener_h ucp;
    rx_worker *worker;
    ucp_conn_request_h backlog[RX_BACKLOG];
    unsigned first, waiting;
} rx_listener;
ucs_status_t rx_listen(rx_worker *worker, char *address, socklen_t length, rx_listener **listener, rx_said *said);
ucp_conn_request_h rx_listener_next(rx_listener *listener);
void rx_listener_destroy(rx_listener *listener);
void rx_listeners_free(rx_worker *worker);

/* notice.c */
enum { RX_PING, RX_BYE };
ucs_status_t rx_notice_listen(rx_worker *worker);
void rx_notify(ucp_ep_h ep, unsigned notice);

#endif
