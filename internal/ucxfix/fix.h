#ifndef UCXRX_FIX_H
#define UCXRX_FIX_H

#include "worker.h"

#include <uct/api/uct.h>

/* rebind.c. The list ends with a NULL name. The result says that all took hold. If an original
 * is missing, nothing is rebound. fix_rebind_in looks for those in a library from dlopen. */
typedef struct {
    const char *name;
    void *wrapper;
    void *original; /* for a function that may be missing: the pointer that is to get its address */
} fix_import;
bool fix_rebind(const fix_import *imports);
bool fix_rebind_in(void *library, const fix_import *imports);
bool fix_is_loaded(const char *library);

/* signals.c */
enum { FIX_ON, FIX_OFF, FIX_UNCLEAR };
int fix_switch(void);

/* Each reports whether its fix is in force. */
bool fix_signals(void);
bool fix_cloexec(void);
bool fix_accept(void);
bool fix_listener(void);
bool fix_empty_pool(void);
bool fix_heap(void);
bool fix_devices(void);
bool fix_reach(void);
bool fix_guard(void);
bool fix_private_segments(void);
bool fix_ptrace(void);
bool fix_transports(void);
bool fix_pids(void);
bool fix_has_verbs(void);
bool fix_queue_pairs(void);
bool fix_cutoff(void);
bool fix_keepalive(void);
bool fix_transfers(void);
bool fix_wireup_request(void);
bool fix_stale_key(void);
bool fix_wireup_reply(void);

/* guard.c */
unsigned fix_keyless_peers(void);

/* ptrace.c */
bool fix_has_cma(void);

/* These tell a fix what the calling thread is doing. */
typedef struct {
    void *blocks[32];
    unsigned count;
} fix_kept;
void fix_keep_freed(fix_kept *kept);
void fix_free_kept(fix_kept *kept);
void fix_destroying_worker(bool now);
void fix_begin_unpacking(void);
ucs_status_t fix_end_unpacking(void);

/* handlers.c. These are ids of UCX's handlers. NOBODY is unused. */
enum { FIX_NOBODY = 0, FIX_WIRE_UP = 1, FIX_FIRST_FRAGMENT = 3, FIX_LATER_FRAGMENT = 4 };

typedef struct {
    uct_am_callback_t function;
    void *arg;
} fix_handler;
bool fix_handlers(void);
fix_handler fix_watch_fragments(uct_iface_h iface, uint8_t id, fix_handler handler);  /* cutoff.c */
fix_handler fix_watch_keepalives(uct_iface_h iface, uint8_t id, fix_handler handler); /* numbers.c */

/* transports.c. These are the arguments of uct_iface_open. */
typedef struct {
    uct_md_h domain;
    uct_worker_h worker;
    const uct_iface_params_t *params;
    const uct_iface_config_t *config;
} fix_opening;
ucs_status_t fix_open(const fix_opening *how, uct_iface_h *iface);
const fix_worker *fix_making(void);
bool fix_set_state(uct_iface_h iface, void *state);

/* Gives what fix_set_state has stored. */
static inline void *fix_state(uct_iface_h iface)
{
    return (void *)iface->ops.ep_tag_rndv_request;
}

/* devices.c, guard.c, fifo.c and pids.c */
ucs_status_t fix_open_tcp(const fix_worker *worker, const fix_opening *how, uct_iface_h *iface);
ucs_status_t fix_open_guarded(fix_worker *worker, const fix_opening *how, uct_iface_h *iface);
ucs_status_t fix_open_repairable(fix_worker *worker, const fix_opening *how, uct_iface_h *iface);
ucs_status_t fix_open_ignoring_pids(const fix_opening *how, uct_iface_h *iface);

/* neighbors.c */
void fix_mark_posix(uct_iface_h iface);
bool fix_may_share_memory(uct_iface_h iface, const uct_iface_addr_t *address);

#endif
