/* UCX refuses to connect over System V memory unless it finds the peer's process id in /proc, and its
 * keepalives look there again, at the time when that process began. Between the containers of a pod
 * the id means nothing, or names another process. So for such a peer the time is made up. */
#include "fifo.h"
#include "table.h"

#include <stdatomic.h>
#include <sys/types.h>

enum { LOOK_IT_UP, LIVING, GONE };

static unsigned long (*start_time)(pid_t);
static __thread unsigned long made_up;

static unsigned long wrap_start_time(pid_t pid)
{
    return made_up != LOOK_IT_UP ? made_up : start_time(pid);
}

static ucs_status_t create_without_id(uct_ep_create_func_t create, const uct_ep_params_t *params, uct_ep_h *ep)
{
    ucs_status_t status;

    made_up = LIVING;
    status  = create(params, ep);
    made_up = LOOK_IT_UP;
    return status;
}

/* A worker with keepalives. Its peer lives for as long as that one's roster does. */

static fix_table rosters = FIX_TABLE(uct_ep_h, uint64_t);

ucs_status_t fix_create_in_other_pids(const fix_fifo *f, const uct_ep_params_t *params, uint64_t roster, uct_ep_h *ep)
{
    ucs_status_t status = create_without_id(f->real.ep_create, params, ep);

    if (status == UCS_OK && !fix_table_put(&rosters, ep, &roster)) {
        f->real.ep_destroy(*ep);
        return UCS_ERR_NO_MEMORY;
    }
    return status;
}

void fix_forget_other_pids(uct_ep_h ep)
{
    fix_table_drop(&rosters, &ep, NULL);
}

/* These two enclose a call in which UCX may check on the endpoint's peer. */
void fix_begin_life_check(uct_ep_h ep)
{
    uint64_t roster;

    if (fix_table_get(&rosters, &ep, &roster)) {
        made_up = fix_roster_has_gone(roster) ? GONE : LIVING;
    }
}

void fix_end_life_check(void)
{
    made_up = LOOK_IT_UP;
}

/* A worker that sends no keepalives, since it learns of deaths by itself. */

static _Atomic uct_ep_create_func_t create_endpoint; /* the same for every such transport */

static ucs_status_t wrap_create_endpoint(const uct_ep_params_t *params, uct_ep_h *ep)
{
    return create_without_id(create_endpoint, params, ep);
}

ucs_status_t fix_open_ignoring_pids(const fix_opening *how, uct_iface_h *iface)
{
    ucs_status_t status = fix_open(how, iface);

    if (status == UCS_OK) {
        create_endpoint         = (*iface)->ops.ep_create;
        (*iface)->ops.ep_create = wrap_create_endpoint;
    }
    return status;
}

bool fix_pids(void)
{
    static const fix_import imports[] = {{"ucs_sys_get_proc_create_time", wrap_start_time, &start_time}, {NULL, NULL}};

    return fix_rebind(imports);
}
