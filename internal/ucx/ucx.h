/* Unless noted, a function needs its worker's lock. Hot calls take handles as
 * uintptr_t and leave their result in a field, which spares cgo's pointer check
 * and its stack check. */
#ifndef UCXRX_UCX_H
#define UCXRX_UCX_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>
#include <ucp/api/ucp.h>

#include "../ucxfix/worker.h"

/* For what every message passes through. Left to itself, the compiler would make calls of these. */
#define HOT static inline __attribute__((always_inline))

typedef struct rx_worker rx_worker;
typedef struct rx_queue rx_queue;
typedef struct rx_endpoint rx_endpoint;
typedef struct rx_op rx_op;

/* Operations, oldest first, linked by next. */
typedef struct {
    rx_op *head, *tail;
} rx_list;

/* What copy.c has learnt about one peer. */
typedef struct {
    int32_t cost[2]; /* of plain and of streaming stores, in ns for 4 KiB */
    uint32_t copies;
} rx_copier;

/* It has the layout of ucp_dt_iov_t. */
typedef struct {
    uintptr_t address;
    size_t length; /* never 0 */
} rx_span;

/* The memory of one message. */
typedef struct {
    rx_span *list; /* few, or many */
    size_t count;  /* 0 once the memory has been taken away */
    size_t size;
    size_t at, start;  /* the span last used, and its offset in the message */
    rx_copier *copier; /* of a packed send that may stream */
    ucp_mem_h pinned;  /* holds all of them, or is NULL */
    rx_span few[2];
    rx_span *many;
} rx_spans;

/* Bytes from malloc. An op keeps the room from one use to the next. */
typedef struct {
    char *bytes;
    size_t size, room;
} rx_store;

/* What a message is sent with: a tag, or else an active message's id and its op's header. */
typedef struct {
    uint64_t tag;
    bool active;
    uint32_t flags; /* UCP_AM_SEND_FLAG_* */
} rx_label;

/* What UCX is given to send: count items of a datatype. */
typedef struct {
    const void *data;
    size_t count;
    size_t cost;         /* the bytes that count for flow control */
    ucp_datatype_t type; /* 0 means bytes */
    ucp_mem_h pinned;    /* or NULL */
} rx_payload;

/* One operation. UCX's request lies directly in front of it, so no operation
 * allocates one and no request is left to free when the worker goes. */
struct rx_op {
    rx_op *next;
    rx_op **link;    /* what points at a posted slot */
    rx_queue *queue; /* of a slot */
    size_t length;
    uint64_t tag;
    uint64_t seq;
    int32_t id;
    int32_t status;
    bool abandoned;  /* not in its queue's posted list */
    bool cancelling; /* tells our cancel from UCX's, which means a dead sender */
    bool active;     /* it sends an active message */
    rx_worker *worker;
    char *data;
    size_t capacity;
    rx_store copy; /* of a small send that has to wait, or of an active message that has arrived */
    void *base;    /* start of the allocation, if it has one of its own */
    rx_spans spans;

    /* Of a send that flow control holds back. */
    rx_label held_label;
    rx_payload held_payload;

    /* Of an active message. */
    rx_store header;
    void *offer;     /* UCX's note of data that is still with the sender, or NULL */
    uint64_t sender; /* the serial of the endpoint to reply on, or 0 */
};

struct rx_queue {
    rx_queue *next;
    rx_worker *worker;
    uint64_t tag, mask;
    uint64_t ahead_mask; /* for the slots that are posted ahead of their messages */
    rx_op *spare;        /* offered and not posted: a stack, for warm caches */
    rx_op *oldest;       /* of those that are posted, which are in match order */
    rx_op **end;         /* where the next one to be posted is linked in */
    rx_list done;
    uint64_t next_seq;
    size_t least, most; /* sizes that the spare slots accept */
    size_t unfit_size;
    uint64_t unfit_tag;
    uint64_t overflow;     /* events that were taken in while it was full */
    int64_t crowded_since; /* when a large message began to wait for its turn, or 0 */
    int32_t posted, window;
    int32_t wanted; /* goroutines waiting on it */
    bool sized;     /* reports messages that it has no slot for */
    bool blocked;   /* a message waits for a slot */
    uint8_t unfit;  /* RX_UNFIT_* */
};

enum { RX_UNFIT_NO, RX_UNFIT_NEW, RX_UNFIT_TOLD };

/* The active messages that have arrived are the queue's done slots. */
#define RX_INBOX_DEPTH 64
typedef struct {
    rx_queue queue;  /* first, so that freeing it frees the inbox */
    int32_t waiting; /* slots that are done */
    int32_t slots;   /* in all */
    size_t bytes;    /* the memory of those that are done; each has its share as its capacity */
} rx_inbox;

/* What an endpoint has learnt about the sizes that UCX sends inline. */
typedef struct {
    size_t below;       /* smaller messages are known to go inline */
    size_t not_from;    /* and these are known not to */
    uint32_t not_tried; /* sends that did not try to */
} rx_inline_sizes;

/* An endpoint's part in flow control: see flow.c. */
enum { RX_FLOW_STEP = 1 << 20, RX_FLOW_ASKS = 3 };
typedef struct {
    int64_t allowance;   /* what it may send before it asks again */
    size_t segment_from; /* a message of this size or more keeps a segment at the peer */
    int32_t unanswered;
    bool enabled, unpaired;
    bool unopened; /* it is shut until its first grant, which its first send asks for */
    rx_list held;

    int32_t owed; /* grants that the peer waits for */
    rx_endpoint *next_asker;
} rx_flow;

/* The header of a notice: see notice.c. */
enum { RX_PING, RX_BYE, RX_HELLO, RX_ASK, RX_GRANT, RX_UNPAIRED, RX_NOTICE_KINDS };
enum { RX_NOTICE_ID = 0, RX_MARK_SIZE = 16 };
typedef struct {
    char mark[RX_MARK_SIZE];
    uint64_t kind;
    uint64_t greeting; /* its sender's */
} rx_notice;

struct rx_endpoint {
    ucp_ep_h ucp; /* NULL once UCX has taken back a lent one */
    rx_worker *worker;
    rx_inline_sizes tagged, active;
    int32_t sent;    /* how many messages the last rx_try_inline or rx_send_batch has sent */
    int32_t failure; /* UCX's status, once it has failed the endpoint */
    rx_flow flow;
    uint64_t greeting; /* the peer's, or 0 until a notice has come */
    bool was_called;   /* one had come on the lent endpoint that this has taken over */
    rx_copier copier;
    rx_endpoint *next;
    uint64_t serial; /* unlike a handle, never used again */
    bool lent;       /* UCX made it for a sender, and destroys it: see lent.c */
    bool watched;    /* lent, and UCX has yet to report its end */
    bool adopted;    /* lent, and in use by Go */
    bool dismissed;  /* adopted, and to be closed when Go lets go */
};

enum {
    RX_NEWS_TRAFFIC  = 1 << 0, /* the queues may have something */
    RX_NEWS_ENDED    = 1 << 1, /* an operation that is no slot has ended */
    RX_NEWS_FAILURE  = 1 << 2, /* an endpoint has failed */
    RX_NEWS_GREETING = 1 << 3, /* an endpoint has got its peer's greeting */
    RX_NEWS_REQUEST  = 1 << 4, /* a listener has got a request */
};

#define RX_BUCKETS 256

struct rx_worker {
    ucp_worker_h ucp;
    rx_queue *queues;
    rx_list done;
    int32_t pending; /* operations, other than slots, that need progress */
    int32_t polled;  /* rx_poll's result */
    uint32_t news;   /* what Go has to collect: RX_NEWS_* */
    bool starved;    /* UCX lacked a buffer, and may have dropped what arrived */
    bool pinged;     /* a canary's message has arrived */
    bool asked;      /* an endpoint has asked for a grant */
    rx_inbox *inbox; /* or NULL; it is not among the queues */

    rx_endpoint *askers; /* they wait for grants */
    fix_backlog backlog;
    size_t max_backlog;
    bool marks_large; /* or this UCX would not have such messages wait for their receive */
    size_t granted; /* since no queue was blocked */

    fix_worker fixes;
    rx_notice notices[RX_NOTICE_KINDS]; /* UCX reads one until it has been sent */
    ptrdiff_t match_offset;             /* of UCX's note of the matched message, from an op */
    size_t request_size;
    size_t max_header;
    ucp_datatype_t spans_type;
    uint64_t last_serial;
    rx_endpoint *endpoints[RX_BUCKETS]; /* by UCX's handle, newest first */
};

static inline void rx_enqueue(rx_list *list, rx_op *op)
{
    op->next = NULL;
    if (list->head == NULL) {
        list->head = op;
    } else {
        list->tail->next = op;
    }
    list->tail = op;
}

/* Hands Go a slot that has been filled. */
static inline void rx_deliver(rx_queue *q, rx_op *slot)
{
    rx_enqueue(&q->done, slot);
    slot->worker->news |= RX_NEWS_TRAFFIC;
}

/* Hands Go any other operation that has ended. */
static inline void rx_end(rx_op *op)
{
    rx_enqueue(&op->worker->done, op);
    op->worker->news |= RX_NEWS_ENDED;
}

static inline int64_t rx_now_ns(void)
{
    struct timespec t;

    clock_gettime(CLOCK_MONOTONIC, &t);
    return (int64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

/* log.c; thread-safe. Every call from Go into UCX begins with one of the
 * macros, which tell its records from those of UCX's other users. CAPTURE_LOG
 * also keeps its warnings and errors, whatever UCX_LOG_LEVEL says. */
typedef struct {
    char text[1024];
    char file[32]; /* UCX's source file that logged the first error */
    int error;     /* errno at that moment */
} rx_log;
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec"))) /* one instruction for each use */
extern THREAD_LOCAL rx_log *rx_log_current;
extern rx_log rx_log_plain, rx_log_expected; /* these two keep nothing */
extern bool rx_log_takes_all;
extern THREAD_LOCAL bool rx_log_starved; /* UCX could not grow a pool of its buffers */
static inline void rx_log_leave(rx_log **outer)
{
    rx_log_current = *outer;
}
#define LOG_AS(log) \
    __attribute__((cleanup(rx_log_leave))) rx_log *outer_log = rx_log_current; \
    rx_log_current = (log)
#define OWN_LOG LOG_AS(&rx_log_plain)
#define CAPTURE_LOG(log) LOG_AS((errno = 0, log))
void rx_log_install(void);
void rx_log_to(int fd);

/* settings.c; thread-safe */
void rx_load_modules(void);
ucs_status_t rx_setting_check(const char *name, const char *value, char *spelled, size_t size);
ucs_status_t rx_transport_setting(const char *transport, const char *settings, const char *name,
                                  char *value, size_t size);
char *rx_describe_settings(void);
ucs_status_t rx_context_create(const char *settings, fix_view devices, bool rma, ucp_context_h *context, rx_log *log);
void rx_context_destroy(ucp_context_h context);

/* memory.c; thread-safe */
char *rx_map(size_t size, bool one_buffer);
void rx_trim(char *data, size_t size);
void rx_unmap(char *data, size_t size);
void rx_trim_heap(void);
ucs_status_t rx_pin_briefly(ucp_context_h context, void *address, size_t size);
ucp_mem_h rx_pin(ucp_context_h context, uintptr_t address, size_t size);
void rx_unpin(ucp_context_h context, ucp_mem_h pinned);
void rx_forget(uintptr_t address, size_t size);

/* spans.c */
ucs_status_t rx_spans_type_create(ucp_datatype_t *type);
bool rx_spans_allocate(rx_spans *spans, size_t count);
void rx_spans_free(rx_spans *spans);

/* copy.c */
void rx_copy(rx_copier *copier, char *to, const char *from, size_t n);

/* worker.c */
typedef struct {
    uint64_t greeting;
    size_t max_backlog, segment;
    bool guard, repair, ignore_pids, count_backlog, marks_large;
    fix_addresses addresses;
} rx_worker_config;
ucs_status_t rx_worker_create(ucp_context_h context, rx_worker_config config, rx_worker **worker, int *fd, rx_log *log);
bool rx_worker_repair(rx_worker *worker);
ucs_status_t rx_worker_address(rx_worker *worker, bool network_only, char *address, size_t *size);
ucs_status_t rx_worker_arm(rx_worker *worker);
void rx_worker_destroy(rx_worker *worker);
size_t rx_op_size(rx_worker *worker);
rx_op *rx_op_place(rx_worker *worker, char *memory, int32_t id);
rx_op *rx_op_create(rx_worker *worker, int32_t id);
void rx_op_destroy(rx_op *op);
bool rx_store_grow(rx_store *store, size_t size);

/* Makes room for size bytes, and may forget those that were there. */
static inline bool rx_store_reserve(rx_store *store, size_t size)
{
    store->size = size;
    return size < store->room || rx_store_grow(store, size);
}

/* poll.c */
enum { RX_FIRST, RX_GATHER, RX_FORCED };
enum { RX_STALLED = -1 };
void rx_poll(uintptr_t worker, int64_t spin_ns, int mode, const int32_t *contended);
void rx_progress(rx_worker *worker);
void rx_queue_post(uintptr_t op);
void rx_queue_unlist(rx_op *op);
void rx_queue_withdraw(rx_queue *queue);
ucs_status_t rx_recv(uintptr_t op, uint64_t tag, uint64_t mask, bool packed);
bool rx_recv_cancel(rx_op *op);
size_t rx_matched_size(rx_op *op);
bool rx_probe(rx_worker *worker, uint64_t tag, uint64_t mask, ucp_tag_recv_info_t *info);

/* send.c */
#define RX_BATCH_BYTES 64
typedef struct {
    uint64_t tag;
    uint64_t length;
    char data[RX_BATCH_BYTES];
} rx_batched;
void rx_send_small(uintptr_t ep, uintptr_t op, uint64_t tag, const char *data, size_t length);
void rx_try_inline(uintptr_t ep, uint64_t tag, const char *data, size_t length);
void rx_send_small_active(uintptr_t ep, uintptr_t op, rx_label label, const char *data, size_t length);
void rx_send_batch(uintptr_t ep, uintptr_t op, const rx_batched *batch, int count);
int rx_send_direct(uintptr_t ep, uintptr_t op, rx_label label, const char *data, size_t length);
int rx_send_spans(uintptr_t ep, uintptr_t op, rx_label label);
int rx_send_packed(uintptr_t ep, uintptr_t op, rx_label label, bool may_stream);
void rx_access(uintptr_t ep, uintptr_t op, bool put, rx_span local, uintptr_t pinned, uintptr_t key, uint64_t remote);
int rx_flush(rx_endpoint *ep, rx_op *op);
void rx_send_held(rx_endpoint *ep, rx_op *op);
void rx_send_ended(rx_op *op, ucs_status_t status);

/* flow.c */
void rx_flow_ask(rx_endpoint *ep);
void rx_flow_hold(rx_endpoint *ep, rx_op *op);
void rx_flow_granted(rx_endpoint *ep);
void rx_flow_unpaired(rx_endpoint *ep);
void rx_flow_cancel_held(rx_endpoint *ep);
void rx_flow_asked(rx_endpoint *ep);
void rx_flow_forget_asker(rx_endpoint *ep);
unsigned rx_flow_answer(rx_worker *worker);

static inline bool rx_flow_is_shut(const rx_endpoint *ep)
{
    return ep->flow.unanswered >= RX_FLOW_ASKS;
}

/* Follows each send. A message costs about the memory that it would take in the peer's backlog. */
static inline void rx_flow_spend(rx_endpoint *ep, size_t size)
{
    enum { OVERHEAD = 256, SEGMENT = 8 << 10 };

    ep->flow.allowance -= size + (size < ep->flow.segment_from ? OVERHEAD : OVERHEAD + SEGMENT);
    if (__builtin_expect(ep->flow.allowance <= 0, 0)) {
        rx_flow_ask(ep);
    }
}

/* inbox.c */
ucs_status_t rx_inbox_create(rx_worker *worker);
ucs_status_t rx_fetch(uintptr_t op, uintptr_t slot, bool packed);
void rx_refuse(rx_op *slot);

/* keys.c; the first three are thread-safe */
ucs_status_t rx_expose(ucp_context_h context, uintptr_t address, size_t size, ucp_mem_h *memory, char **data, rx_log *log);
ucs_status_t rx_key_pack(ucp_context_h context, ucp_mem_h memory, char *key, size_t *size);
void rx_unexpose(ucp_context_h context, ucp_mem_h memory);
ucs_status_t rx_key_unpack(rx_endpoint *ep, const char *packed, ucp_rkey_h *key, rx_log *log);
bool rx_key_is_mapped(ucp_rkey_h key, uint64_t remote);
void rx_key_destroy(ucp_rkey_h key);

/* endpoint.c */
ucs_status_t rx_connect(rx_worker *worker, const char *address, fix_way way, bool detect, rx_endpoint **ep, rx_log *log);
ucs_status_t rx_dial(rx_worker *worker, const char *address, socklen_t length, bool detect, rx_endpoint **ep, rx_log *log);
ucs_status_t rx_accept(rx_worker *worker, ucp_conn_request_h request, bool detect, rx_endpoint **ep, rx_log *log);
rx_endpoint *rx_endpoint_new(rx_worker *worker);
void rx_list_endpoint(rx_endpoint *ep);
void rx_unlist_endpoint(rx_endpoint *ep);
rx_endpoint *rx_find_endpoint(rx_worker *worker, ucp_ep_h handle);
void rx_fail(rx_endpoint *ep, ucs_status_t status);
void rx_close(rx_worker *worker, ucp_ep_h handle, bool force);
void rx_disconnect(rx_endpoint *ep, bool force);
char *rx_describe(ucp_ep_h ep, ucp_context_h context);

/* lent.c */
rx_endpoint *rx_sender(rx_worker *worker, ucp_ep_h handle);
rx_endpoint *rx_adopt(rx_worker *worker, uint64_t serial);
void rx_take_back(rx_endpoint *ep);
void rx_let_go(rx_endpoint *ep);

/* listener.c */
#define RX_BACKLOG 128
typedef struct {
    ucp_listener_h ucp;
    rx_worker *worker;
    ucp_conn_request_h backlog[RX_BACKLOG];
    unsigned first, waiting;
    bool closed;
} rx_listener;
ucs_status_t rx_listen(rx_listener *listener, char *address, socklen_t length, rx_log *log);
ucp_conn_request_h rx_listener_next(rx_listener *listener);
uint64_t rx_listener_greeting(rx_listener *listener);
void rx_listener_reject(rx_listener *listener);
void rx_listener_reject_all(rx_listener *listener);
void rx_listener_destroy(rx_listener *listener);

/* notice.c */
ucs_status_t rx_notice_listen(rx_worker *worker, uint64_t greeting);
bool rx_notice_take(rx_worker *worker, const void *header, size_t header_size, const ucp_am_recv_param_t *param);
void rx_notify(rx_worker *worker, ucp_ep_h handle, unsigned kind);

#endif
