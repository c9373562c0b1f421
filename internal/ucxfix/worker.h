/* What package ucx uses of the fixes that belong to one worker. */
#ifndef UCXRX_FIX_WORKER_H
#define UCXRX_FIX_WORKER_H

#include <stdbool.h>
#include <ucp/api/ucp.h>

typedef struct fix_fifo fix_fifo;

/* It stays in one place until its worker is destroyed. */
typedef struct {
    bool guard;       /* the TCP ports are to take only those who have the address */
    bool repair;      /* the FIFO is to be repairable */
    bool ignore_pids; /* a shared-memory peer may have a process id that means nothing here */
    bool unguardable; /* the worker has failed, since its TCP transport is not as guard.c knows it */
    bool cutting_off; /* a receive that ends now has got made-up bytes, and must count as failed */
    fix_fifo *fifo;   /* NULL unless it is repairable */

    size_t partial_messages; /* those of which only some fragments have come through the FIFO */
} fix_worker;

/* transports.c */
ucs_status_t fix_worker_create(fix_worker *fixes, ucp_context_h context, const ucp_worker_params_t *params, ucp_worker_h *worker);

/* guard.c fails an endpoint with this status if the peer's ports have no guard. */
#define FIX_UNGUARDED_PEER UCS_ERR_INVALID_ADDR

/* fifo.c and cutoff.c; no other thread may be progressing the worker */
bool fix_fifo_repair(fix_fifo *fifo);
bool fix_fifo_will_wake(fix_fifo *fifo);
bool fix_end_cut_off(fix_fifo *fifo, ucp_worker_h worker);

/* backlog.c; the same. The count begins with zeros, but for its first two fields. */
typedef struct {
    bool readable;  /* cleared for good if UCX's list is not as backlog.c knows it */
    size_t segment; /* the size of a transport's receive buffer */
    size_t bytes;   /* of the messages up to the newest one that has been counted */
    struct fix_link *newest, *list;
} fix_backlog;
void fix_backlog_count(fix_backlog *backlog, ucp_worker_h worker);
void fix_backlog_take(fix_backlog *backlog, ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t mask);

#endif
