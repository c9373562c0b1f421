/* UCX refuses to connect over System V memory unless it finds the peer's process id in /proc,
 * where its keepalives would look for it. Between the containers of a pod that id means
 * nothing. A worker that sends no keepalives, and learns of deaths by itself, needs no such look. */
#define _GNU_SOURCE
#include "fix.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/types.h>

static unsigned long (*start_time)(pid_t);
static _Atomic uct_ep_create_func_t create_endpoint; /* the same for every such transport */
static __thread bool ignoring;

static unsigned long wrap_start_time(pid_t pid)
{
    return ignoring ? 1 : start_time(pid);
}

static ucs_status_t wrap_create_endpoint(const uct_ep_params_t *params, uct_ep_h *endpoint)
{
    ucs_status_t status;

    ignoring = true;
    status   = create_endpoint(params, endpoint);
    ignoring = false;
    return status;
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
    static const fix_import imports[] = {{"ucs_sys_get_proc_create_time", wrap_start_time}, {NULL, NULL}};

    start_time = dlsym(RTLD_DEFAULT, imports[0].name);
    return start_time != NULL && fix_rebind(imports);
}
