/* UCX asks each of a worker's transports whether it reaches each of the peer's, and gives an endpoint lanes
 * on several that say yes. Any of them that is wrong fails the endpoint, so here some are overruled. */
#include "tcp.h"

/* This is the beginning of the newer function's parameters. With a scope, it asks for the very same device. */
typedef struct {
    uint64_t fields;
    const uct_device_addr_t *device;
    const uct_iface_addr_t *iface;
} question;
enum { HAS_IFACE = 1 << 1, HAS_SCOPE = 1 << 4 };

static int (*reaches_v2)(uct_iface_h, const question *);

static __thread const fix_worker *connecting;
static __thread const fix_way *chosen;

const fix_way *fix_chosen_way(void)
{
    return chosen;
}

ucs_status_t fix_connect(const fix_worker *fixes, const fix_way *way, ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep)
{
    ucs_status_t status;

    connecting = fixes;
    chosen     = way;
    status     = ucp_ep_create(worker, params, ep);
    chosen     = NULL;
    return status;
}

static bool is_memory(const fix_worker *worker, uct_iface_h iface)
{
    return iface == worker->sysv || iface == worker->posix;
}

/* The address is NULL for a transport whose ifaces have none, as with RDMA's RC. */
static bool amend(uct_iface_h iface, const uct_iface_addr_t *address, bool answer)
{
    const fix_guarded *g = fix_guarded_of(iface);

    if (g != NULL) {
        return address != NULL && fix_knows_route(g, address);
    }
    if (chosen != NULL) {
        return answer && (!chosen->only_memory || is_memory(connecting, iface));
    }
    return answer && (address == NULL || fix_may_share_memory(iface, address));
}

static int wrap_reaches(uct_iface_h iface, const uct_device_addr_t *device, const uct_iface_addr_t *address)
{
    return amend(iface, address, uct_iface_is_reachable(iface, device, address));
}

/* UCX's own answer for an alias would take a look at the routing table, and is of no use. */
static int wrap_reaches_v2(uct_iface_h iface, const question *q)
{
    if ((q->fields & (HAS_IFACE | HAS_SCOPE)) != HAS_IFACE) {
        return reaches_v2(iface, q);
    }
    return amend(iface, q->iface, fix_guarded_of(iface) == NULL && reaches_v2(iface, q));
}

/* UCX calls the older function up to 1.15, and the newer from then on. */
bool fix_reach(void)
{
    static const fix_import older[] = {{"uct_iface_is_reachable", wrap_reaches}, {NULL, NULL}};
    static const fix_import newer[] = {{"uct_iface_is_reachable_v2", wrap_reaches_v2, &reaches_v2}, {NULL, NULL}};
    bool has_older                  = fix_rebind(older);

    return fix_rebind(newer) || has_older;
}
