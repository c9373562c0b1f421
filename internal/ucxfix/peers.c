/* The side of a guarded worker that connects. UCX connects to a peer's alias, perhaps later and several
 * times. So the peer's key and real address are kept for as long as an endpoint leads there. */
#define _GNU_SOURCE
#include "table.h"
#include "tcp.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <ucs/sys/sock.h>

typedef struct {
    fix_key key;
    fix_ip from, to; /* to is unspecified if no route is known */
} peer;

static fix_table peers       = FIX_TABLE(fix_alias, peer);
static fix_table destination = FIX_TABLE(uct_ep_h, fix_alias);
static fix_table openers     = FIX_TABLE(uct_ep_h, bool); /* endpoints that have given their address out first */

static __thread bool within_endpoint_address;

static ucs_status_t (*join_address)(const uct_device_addr_t *, const void *port, struct sockaddr *);
static ucs_status_t (*connect_v2)(uct_ep_h, const uct_device_addr_t *, const uct_ep_addr_t *, const void *);
static int (*is_connected)(uct_ep_h, const void *);

/* The addresses. */

static ucs_status_t iface_address(uct_iface_h iface, uct_iface_addr_t *address)
{
    const fix_guarded *g = fix_state(iface);

    if (!within_endpoint_address) {
        memcpy((char *)address + FIX_IFACE_ADDRESS, &g->suffix, sizeof(fix_suffix));
    }
    return g->real.iface_get_address(iface, address);
}

static ucs_status_t endpoint_address(uct_ep_h ep, uct_ep_addr_t *address)
{
    const fix_guarded *g = fix_state(ep->iface);
    bool is_first        = !fix_table_get(&destination, &ep, NULL) && !fix_table_get(&openers, &ep, NULL);
    ucs_status_t status;

    if (is_first && !fix_table_put(&openers, &ep, &is_first)) {
        return UCS_ERR_NO_MEMORY;
    }
    memcpy((char *)address + FIX_ENDPOINT_ADDRESS, &g->suffix, sizeof(fix_suffix));
    within_endpoint_address = true; /* UCX gets the port from iface_address, with no room after it */
    status                  = g->real.ep_get_address(ep, address);
    within_endpoint_address = false;
    return status;
}

/* A C program's address has no suffix, and only one can get here: the answer of its listener.
 * That has more fields after an endpoint's address, so looking for the mark is safe. */
static const fix_suffix *suffix_of(const void *address, size_t size)
{
    const fix_suffix *s = (const fix_suffix *)((const char *)address + size);

    for (size_t i = 0; i < sizeof(s->mark); i++) {
        if (s->mark[i] != FIX_MARK[i]) {
            return NULL;
        }
    }
    return s;
}

/* The routes. */

/* Go has chosen one for an endpoint that it makes. Any other follows a connection that exists. */
static fix_ip route_to(const fix_guarded *g, fix_alias alias)
{
    peer known = {0};

    if (fix_chosen_way() != NULL) {
        return fix_chosen_way()->tcp;
    }
    if (!fix_table_get(&peers, &alias, &known) || fix_is_unspecified(&known.to)) {
        fix_find_caller(g->worker, alias, &known.to);
    }
    return known.to;
}

bool fix_knows_route(const fix_guarded *g, const uct_iface_addr_t *address)
{
    const fix_suffix *s = suffix_of(address, FIX_IFACE_ADDRESS);
    fix_ip to           = s != NULL ? route_to(g, s->alias) : in6addr_any;

    return !fix_is_unspecified(&to);
}

static bool remember(const fix_guarded *g, const fix_suffix *s, fix_ip to)
{
    return fix_table_put(&peers, &(fix_alias){s->alias}, &(peer){s->key, fix_only_address(g->worker), to});
}

/* Follows remember, and undoes it if it fails. */
static ucs_status_t tie(uct_ep_h ep, fix_alias alias)
{
    if (!fix_table_put(&destination, &ep, &alias)) {
        fix_table_drop(&peers, &alias, NULL);
        return UCS_ERR_NO_MEMORY;
    }
    return UCS_OK;
}

static void endpoint_destroy(uct_ep_h ep)
{
    const fix_guarded *g = fix_state(ep->iface);
    fix_alias alias;

    if (fix_table_drop(&destination, &ep, &alias)) {
        fix_table_drop(&peers, &alias, NULL);
    }
    fix_table_drop(&openers, &ep, NULL);
    g->real.ep_destroy(ep);
}

/* An endpoint gets its peer's address here, unless it comes of a listener's connection. */
static ucs_status_t endpoint_create(const uct_ep_params_t *params, uct_ep_h *ep)
{
    const uint64_t both  = UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
    const fix_guarded *g = fix_state(params->iface);
    const fix_suffix *s;
    ucs_status_t status;

    if ((params->field_mask & both) != both) {
        return g->real.ep_create(params, ep);
    }
    if ((s = suffix_of(params->iface_addr, FIX_IFACE_ADDRESS)) == NULL) {
        return FIX_UNGUARDED_PEER;
    }
    if (!remember(g, s, route_to(g, s->alias))) {
        return UCS_ERR_NO_MEMORY;
    }
    if ((status = g->real.ep_create(params, ep)) != UCS_OK) {
        fix_table_drop(&peers, &(fix_alias){s->alias}, NULL);
    } else if ((status = tie(*ep, s->alias)) != UCS_OK) {
        g->real.ep_destroy(*ep);
    }
    return status;
}

/* The two endpoints of a listener's connection exchange their addresses, and then either could open
 * the socket. It is the dialer's, which gives its address first: NAT and firewalls let only that way
 * pass. The device is the far end of the listener's own socket, or later the alias. */
static ucs_status_t prepare_to_connect(uct_ep_h ep, const uct_device_addr_t *device, const uct_ep_addr_t *address, fix_device *shown)
{
    const fix_suffix *s           = suffix_of(address, FIX_ENDPOINT_ADDRESS);
    const fix_guarded *g          = fix_state(ep->iface);
    bool opens                    = fix_table_get(&openers, &ep, NULL);
    struct sockaddr_storage named = {0};
    fix_range range;
    fix_ip to;

    if (s == NULL || join_address(device, address, (struct sockaddr *)&named) != UCS_OK) {
        return FIX_UNGUARDED_PEER;
    }
    *shown = fix_show_device(s->alias, opens ? FIX_ABOVE : FIX_BELOW);
    if (fix_table_get(&destination, &ep, NULL)) {
        return UCS_OK; /* both of the next two functions may run for one endpoint */
    }
    to = fix_read_alias(&named, &range) == 0 ? fix_ip_of(&named) : route_to(g, s->alias);
    if (opens) {
        g->worker->last_dialed = (fix_place){to, (uint16_t)s->alias};
    }
    return remember(g, s, to) ? tie(ep, s->alias) : UCS_ERR_NO_MEMORY;
}

static ucs_status_t endpoint_connect(uct_ep_h ep, const uct_device_addr_t *device, const uct_ep_addr_t *address)
{
    const fix_guarded *g = fix_state(ep->iface);
    fix_device shown;

    return prepare_to_connect(ep, device, address, &shown) ?: g->real.ep_connect_to_ep(ep, (uct_device_addr_t *)&shown, address);
}

/* Releases after 1.13 mostly connect this way, which goes past the iface's table. */
static ucs_status_t wrap_connect_v2(uct_ep_h ep, const uct_device_addr_t *device, const uct_ep_addr_t *address, const void *params)
{
    fix_device shown;

    if (fix_guarded_of(ep->iface) == NULL) {
        return connect_v2(ep, device, address, params);
    }
    return prepare_to_connect(ep, device, address, &shown) ?: connect_v2(ep, (uct_device_addr_t *)&shown, address, params);
}

/* From 1.18, UCX asks this before it keeps such an endpoint for a peer's TCP transport, and would
 * not know the alias in another range. The peer has only that one. */
static int wrap_is_connected(uct_ep_h ep, const void *params)
{
    return fix_guarded_of(ep->iface) != NULL ? fix_table_get(&destination, &ep, NULL) : is_connected(ep, params);
}

void fix_wrap_endpoints(uct_iface_ops_t *ops)
{
    ops->iface_get_address = iface_address;
    ops->ep_get_address    = endpoint_address;
    ops->ep_create         = endpoint_create;
    ops->ep_connect_to_ep  = endpoint_connect;
    ops->ep_destroy        = endpoint_destroy;
}

/* The sockets. */

static int wrap_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    fix_socket note = {0};
    peer p;
    int result, error;

    if (length != sizeof(struct sockaddr_in) || (note.peer = fix_read_alias(address, &note.range)) == 0) {
        fix_limit_dial(fd);
        return connect(fd, address, length);
    }
    if (!fix_table_get(&peers, &note.peer, &p) || fix_is_unspecified(&p.to)) {
        errno = ENETUNREACH;
        return -1;
    }
    result = fix_connect_socket(fd, &p.from, &p.to, (uint16_t)note.peer);
    error  = errno;
    if (!fix_note_socket(fd, &note)) {
        return -1;
    }
    errno = error;
    return result;
}

/* UCX sets connections up with this function, and sends messages with others. Its first packet ends
 * with the sender's address. The other end asserts that this is the lower one, where it could have
 * opened the socket too. */
static ucs_status_t wrap_send(int fd, const void *data, size_t size)
{
    enum { MOST_PACKET = 128 };
    struct {
        fix_preamble preamble;
        char packet[MOST_PACKET];
    } first;
    struct sockaddr_in own;
    fix_socket note;
    fix_range range;
    peer p;

    if (size < sizeof(own) || size > MOST_PACKET || memcmp(data, &(uint64_t){FIX_FIRST_BYTES}, sizeof(uint64_t)) != 0 ||
        !fix_recall_socket(fd, &note) || !fix_table_get(&peers, &note.peer, &p)) {
        return ucs_socket_send(fd, data, size);
    }
    memcpy(first.packet, data, size);
    first.preamble = (fix_preamble){p.key, fix_read_alias(first.packet + size - sizeof(own), &range)};
    own            = fix_show_alias(first.preamble.caller, note.range == FIX_ABOVE ? FIX_BELOW : FIX_PLAIN);
    memcpy(first.packet + size - sizeof(own), &own, sizeof(own));
    return ucs_socket_send(fd, &first, sizeof(first.preamble) + size);
}

bool fix_peers(void)
{
    static const fix_import imports[] = {{"connect", wrap_connect}, {"ucs_socket_send", wrap_send}, {NULL, NULL}};
    static const fix_import newer[]   = {{"uct_ep_connect_to_ep_v2", wrap_connect_v2, &connect_v2}, {NULL, NULL}};
    static const fix_import newest[]  = {{"uct_ep_is_connected", wrap_is_connected, &is_connected}, {NULL, NULL}};

    join_address = dlsym(RTLD_DEFAULT, "uct_tcp_ep_set_dest_addr");
    fix_rebind(newest); /* 1.16 and 1.17 have it, and never call it */
    return join_address != NULL && fix_rebind(imports) && (fix_rebind(newer) || connect_v2 == NULL);
}
