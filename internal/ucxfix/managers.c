/* Listeners and dials go through a connection manager. UCX's one for TCP looks up the device of each
 * socket, and goes on only with a transport on that device. A guarded worker's one transport serves
 * every device, so its manager reports them all under that transport's name. */
#include "table.h"
#include "tcp.h"

#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static fix_table managers = FIX_TABLE(uct_cm_h, bool); /* those for TCP of our workers, and whether each is guarded */
static __thread bool dialing;

static bool renames(uct_cm_h manager)
{
    bool guarded;

    return fix_table_get(&managers, &manager, &guarded) && guarded;
}

/* UCX has one function for each purpose. */
static _Atomic uct_cm_listener_conn_request_callback_t on_request;
static _Atomic uct_cm_ep_resolve_callback_t on_resolved;

static bool is_tcp(uct_component_h component)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};

    return uct_component_query(component, &attr) == UCS_OK && strcmp(attr.name, "tcp") == 0;
}

static ucs_status_t wrap_open(uct_component_h component, uct_worker_h worker, const uct_cm_config_t *config, uct_cm_h *manager)
{
    bool is_ours        = fix_making() != NULL && is_tcp(component);
    ucs_status_t status = uct_cm_open(component, worker, config, manager);

    if (status == UCS_OK && is_ours && !fix_table_put(&managers, manager, &fix_making()->guard)) {
        uct_cm_close(*manager);
        return UCS_ERR_NO_MEMORY;
    }
    return status;
}

static void wrap_close(uct_cm_h manager)
{
    fix_table_drop(&managers, &manager, NULL);
    uct_cm_close(manager);
}

/* The arguments are on the caller's stack. They are changed in place, since a later UCX may have added fields. */
static void rename_device(const char *name)
{
    snprintf((char *)name, UCT_DEVICE_NAME_MAX, "%s", FIX_GUARDED_DEVICE);
}

static void wrap_request(uct_listener_h listener, void *arg, const uct_cm_listener_conn_request_args_t *args)
{
    rename_device(args->dev_name);
    on_request(listener, arg, args);
}

static ucs_status_t wrap_resolved(void *arg, const uct_cm_ep_resolve_args_t *args)
{
    rename_device(args->dev_name);
    return on_resolved(arg, args);
}

static ucs_status_t wrap_listen(uct_cm_h manager, const struct sockaddr *address, socklen_t length,
                                uct_listener_params_t *params, uct_listener_h *listener)
{
    uct_cm_listener_conn_request_callback_t given = params->conn_request_cb;
    ucs_status_t status;

    if (renames(manager)) {
        on_request              = given;
        params->conn_request_cb = wrap_request;
    }
    status                  = uct_listener_create(manager, address, length, params, listener);
    params->conn_request_cb = given; /* UCX uses them again, for the next manager */
    return status;
}

static ucs_status_t wrap_create_endpoint(uct_ep_params_t *params, uct_ep_h *ep)
{
    const uint64_t dial = UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_CM_RESOLVE_CB;
    ucs_status_t status;

    if ((params->field_mask & dial) != dial) {
        return uct_ep_create(params, ep);
    }
    if (renames(params->cm)) {
        on_resolved           = params->cm_resolve_cb;
        params->cm_resolve_cb = wrap_resolved;
    }
    dialing = fix_table_get(&managers, &params->cm, NULL);
    status  = uct_ep_create(params, ep);
    dialing = false;
    return status;
}

/* Comes before each of UCX's connects. A dial that nothing answers then fails after 7 s, and not after two
 * minutes. UCX has a setting for that, TCP_SYN_CNT, but storing it overwrites the setting beside it. */
void fix_limit_dial(int fd)
{
    if (dialing) {
        setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){2}, sizeof(int));
    }
}

bool fix_managers(void)
{
    static const fix_import imports[] = {
        {"uct_cm_open", wrap_open}, {"uct_cm_close", wrap_close}, {"uct_listener_create", wrap_listen},
        {"uct_ep_create", wrap_create_endpoint}, {NULL, NULL}};

    return fix_rebind(imports);
}
