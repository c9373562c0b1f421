/* UCX looks at every network device of the host, whichever are wanted, and before 1.22 it never ends with
 * over 255. It does so once for each context, and no worker can be made after one of them has gone.
 *
 * Here a context sees only the devices that Go has chosen, and a worker can do without them. */
#include "tcp.h"

#include <string.h>

static int (*is_active)(const char *device, sa_family_t family);
static ucs_status_t (*get_address)(const char *device, sa_family_t family, struct sockaddr *address, struct sockaddr *mask);

static __thread const fix_view *view;
static __thread const fix_worker *opening;

static int wrap_is_active(const char *device, sa_family_t family)
{
    if (view == NULL) {
        return is_active(device, family);
    }
    for (const char *name = view->names; *name != '\0'; name += strlen(name) + 1) {
        if (strcmp(name, device) == 0) {
            return view->guarded || is_active(device, family);
        }
    }
    return false;
}

ucs_status_t fix_context_create(const fix_view *devices, const ucp_params_t *params, const ucp_config_t *config, ucp_context_h *context)
{
    ucs_status_t status;

    view   = devices;
    status = ucp_init(params, config, context);
    view   = NULL;
    return status;
}

/* A guarded worker's device has its alias. Another's device that has gone has the loopback address. */
static ucs_status_t wrap_get_address(const char *device, sa_family_t family, struct sockaddr *address, struct sockaddr *mask)
{
    struct sockaddr_in shown = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};

    if (opening == NULL || address == NULL || (!opening->guard && get_address(device, AF_UNSPEC, NULL, NULL) == UCS_OK)) {
        return get_address(device, family, address, mask);
    }
    if (opening->guard) {
        shown = fix_show_alias(opening->alias, FIX_PLAIN);
    }
    memcpy(address, &shown, sizeof(shown));
    shown.sin_addr.s_addr = INADDR_BROADCAST;
    memcpy(mask, &shown, sizeof(shown));
    return UCS_OK;
}

ucs_status_t fix_open_tcp(const fix_worker *worker, const fix_opening *how, uct_iface_h *iface)
{
    ucs_status_t status;

    opening = worker;
    status  = fix_open(how, iface);
    opening = NULL;
    return status;
}

bool fix_devices(void)
{
    static const fix_import imports[] = {
        {"ucs_netif_is_active", wrap_is_active, &is_active},
        {"ucs_netif_get_addr", wrap_get_address, &get_address},
        {NULL, NULL},
    };

    return fix_rebind(imports);
}
