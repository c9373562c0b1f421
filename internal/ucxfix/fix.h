#ifndef UCXRX_FIX_H
#define UCXRX_FIX_H

#include <stdbool.h>
#include <ucp/api/ucp.h>

/* rebind.c. The list ends with a NULL name. */
typedef struct {
    const char *name;
    void *wrapper;
} fix_import;
void fix_rebind(const fix_import *imports);

/* signals.c */
enum { FIX_ON, FIX_OFF, FIX_UNCLEAR };
int fix_switch(void);

/* Each reports whether its fix is in force. */
bool fix_signals(void);
bool fix_cloexec(void);
bool fix_accept(void);
bool fix_listener(void);
bool fix_empty_pool(void);
bool fix_keepalive(void);
bool fix_transfers(void);
bool fix_wireup_request(void);
bool fix_stale_key(void);
bool fix_wireup_reply(void);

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

#endif
