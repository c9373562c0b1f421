/* A UCX worker opens one "iface" for each transport and device. An iface begins with its
 * own copy of a table of functions, through which UCX sends and connects. So a fix can
 * change one worker's transport, and leave alone those of UCX's other users.
 *
 * This file hands the ifaces of a worker that ucxrx is making to the files that change them. */
#define _GNU_SOURCE
#include "fix.h"

#include <dlfcn.h>
#include <string.h>

static __thread fix_worker *making;

ucs_status_t fix_open(const fix_opening *how, uct_iface_h *iface)
{
    return uct_iface_open(how->domain, how->worker, how->params, how->config, iface);
}

/* Gives the worker that this thread is making, or NULL. */
const fix_worker *fix_making(void)
{
    return making;
}

static ucs_status_t open_sysv(const fix_opening *how, uct_iface_h *iface)
{
    ucs_status_t status = making->repair        ? fix_open_repairable(making, how, iface)
                          : making->ignore_pids ? fix_open_ignoring_pids(how, iface)
                                                : fix_open(how, iface);

    making->sysv = status == UCS_OK ? *iface : NULL;
    return status;
}

static ucs_status_t open_posix(const fix_opening *how, uct_iface_h *iface)
{
    ucs_status_t status = fix_open(how, iface);

    making->posix = status == UCS_OK ? *iface : NULL;
    if (status == UCS_OK && making->guard) {
        fix_mark_posix(*iface);
    }
    return status;
}

static ucs_status_t wrap_open(uct_md_h domain, uct_worker_h worker, const uct_iface_params_t *params,
                              const uct_iface_config_t *config, uct_iface_h *iface)
{
    fix_opening how       = {domain, worker, params, config};
    bool is_ours          = making != NULL && (params->open_mode & UCT_IFACE_OPEN_MODE_DEVICE);
    const char *transport = is_ours ? params->mode.device.tl_name : "";

    if (strcmp(transport, "tcp") == 0) {
        return making->guard ? fix_open_guarded(making, &how, iface) : fix_open_tcp(making, &how, iface);
    }
    if (strcmp(transport, "sysv") == 0) {
        return open_sysv(&how, iface);
    }
    if (strcmp(transport, "posix") == 0) {
        return open_posix(&how, iface);
    }
    return fix_open(&how, iface);
}

ucs_status_t fix_worker_create(fix_worker *fixes, ucp_context_h context, const ucp_worker_params_t *params, ucp_worker_h *worker)
{
    ucs_status_t status;

    making = fixes;
    status = ucp_worker_create(context, params, worker);
    making = NULL;
    return status;
}

/* An iface has no field for its user. But only network cards match tags, so for other
 * transports that entry of the table is free. This fails if it is not, or if the loaded
 * UCX has another table than its headers, which an entry near the end would show. */
bool fix_set_state(uct_iface_h iface, void *state)
{
    void *expected = dlsym(RTLD_DEFAULT, "uct_base_iface_progress_disable");

    if (fix_state(iface) != NULL || (void *)iface->ops.iface_progress_disable != expected) {
        return false;
    }
    iface->ops.ep_tag_rndv_request = (uct_ep_tag_rndv_request_func_t)state;
    return true;
}

bool fix_transports(void)
{
    static const fix_import imports[] = {{"uct_iface_open", wrap_open}, {NULL, NULL}};

    return fix_rebind(imports);
}
