/* What package ucx uses of the fixes that belong to one worker. */
#ifndef UCXRX_FIX_WORKER_H
#define UCXRX_FIX_WORKER_H

#include <netinet/in.h>
#include <stdbool.h>
#include <ucp/api/ucp.h>

typedef struct fix_fifo fix_fifo;

typedef struct in6_addr fix_ip; /* an IPv4 address is mapped into it */
typedef uint64_t fix_alias;     /* see alias.c */

typedef struct {
    fix_ip ip;
    uint16_t port;
} fix_place;

/* An empty list stands for every address that the host has, now or later. */
enum { FIX_MOST_ADDRESSES = 64 };
typedef struct {
    unsigned count;
    fix_ip list[FIX_MOST_ADDRESSES];
} fix_addresses;

/* UCX has a guarded worker's TCP transport under the name of this device, which every host has. */
#define FIX_GUARDED_DEVICE "lo"

/* It stays in one place until its worker is destroyed. */
typedef struct {
    bool guard;       /* the TCP port is to take only those who have the address */
    bool repair;      /* the FIFO is to be repairable */
    bool ignore_pids; /* a shared-memory peer may have a process id that means nothing here */
    bool unguardable; /* the worker has failed, since its TCP transport is not as guard.c knows it */
    bool cutting_off; /* a receive that ends now has got made-up bytes, and must count as failed */
    fix_fifo *fifo;   /* NULL unless it is repairable */

    size_t partial_messages; /* those of which only some fragments have come through the FIFO */

    struct uct_iface *sysv, *posix; /* or NULL */

    /* These are for a guarded worker. */
    fix_addresses addresses; /* at which it takes connections */
    fix_alias alias;
    fix_place last_dialed; /* the worker's port behind the listener that it last dialed */
} fix_worker;

/* devices.c. A view has the devices that a context's TCP transport sees. */
typedef struct {
    const char *names; /* each ends with a NUL, and the list with an empty name */
    bool guarded;      /* the one that it has only lends its name, and so need not be up */
} fix_view;
ucs_status_t fix_context_create(const fix_view *devices, const ucp_params_t *params, const ucp_config_t *config, ucp_context_h *context);

/* transports.c */
ucs_status_t fix_worker_create(fix_worker *fixes, ucp_context_h context, const ucp_worker_params_t *params, ucp_worker_h *worker);

/* reach.c. A way narrows UCX's choice of lanes for one endpoint. */
typedef struct {
    fix_ip tcp; /* the peer's, for a guarded worker; if it is unspecified, there is to be no TCP lane */
    bool only_memory;
} fix_way;
ucs_status_t fix_connect(const fix_worker *fixes, const fix_way *way, ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep);

/* sockets.c */
bool fix_find_caller(const fix_worker *worker, fix_alias peer, fix_ip *ip);

/* peers.c fails an endpoint with this status if the peer's ports have no guard. */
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
