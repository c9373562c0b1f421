/* A worker listens on a TCP port of each network device. UCX takes a connection from
 * anybody there, and then obeys requests to write anywhere in the process's memory.
 *
 * Here each such port has a random key, and a connection that does not begin with it is
 * closed before UCX sees it. The key follows the port within UCX's own addresses. So it
 * reaches those who are given the worker's address, those whom the worker connects to, and
 * those whom its listener accepts. A listener's own port has no key. */
#define _GNU_SOURCE
#include "fix.h"
#include "table.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <ucs/sys/sock.h>
#include <unistd.h>

/* UCX has two kinds of TCP address. An iface's is the port. An endpoint's is the port and
 * a number. Each goes with a device's address, which has the IP address. */
enum { IFACE_ADDRESS = 2, ENDPOINT_ADDRESS = 10, MOST_DEVICE_ADDRESS = 64 };

typedef struct {
    char bytes[16];
} key;

/* UCX sends this first on each new connection. */
static const uint64_t first_bytes = 0xCAFEBABE12345678;

/* This is what follows either kind of address. */
static const char mark[4] = "rxK1";
typedef struct {
    char mark[sizeof(mark)];
    key key;
} suffix;

/* A socket's address: the family, the port and the IP address, and then zeros. */
typedef struct {
    char bytes[offsetof(struct sockaddr_in6, sin6_scope_id)];
} place;

/* The state of a guarded iface. */
typedef struct {
    uct_iface_ops_t real;
    suffix suffix;
    unsigned sockets; /* on which it has listened */
    ino_t socket;     /* unlike a descriptor's number, this is not used again at once */
    place place;
} guard;

static fix_table own_keys    = FIX_TABLE(ino_t, key);
static fix_table peers_keys  = FIX_TABLE(place, key);
static fix_table destination = FIX_TABLE(uct_ep_h, place);

static unsigned keyless_peers; /* connections that began as UCX's own do */

static __thread guard *opening;
static __thread bool within_endpoint_address;

static ucs_status_t (*join_address)(const uct_device_addr_t *, const void *port, struct sockaddr *);
static ucs_status_t (*connect_v2)(uct_ep_h, const uct_device_addr_t *, const uct_ep_addr_t *, const void *);

static place place_of(const struct sockaddr_storage *address)
{
    place p = {0};

    memcpy(&p, address, address->ss_family == AF_INET ? offsetof(struct sockaddr_in, sin_zero) : sizeof(p));
    return p;
}

/* Gives zeros if UCX cannot read the addresses. */
static place place_named(const uct_device_addr_t *device, const void *port)
{
    struct sockaddr_storage address = {0};

    return join_address(device, port, (struct sockaddr *)&address) == UCS_OK ? place_of(&address) : (place){0};
}

/* The side that accepts. */

/* The kernel keeps a connection to itself until its first bytes have come, so nothing here
 * has to wait for them. It hands over one that stays silent, to be closed, after this long. */
enum { SILENT_SECONDS = 7 };

static int wrap_listen(int fd, int backlog)
{
    guard *g                        = opening;
    struct sockaddr_storage address = {0};
    struct stat file;

    if (g == NULL || g->sockets++ != 0) {
        return listen(fd, backlog);
    }
    if (setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){SILENT_SECONDS}, sizeof(int)) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) != 0 ||
        fstat(fd, &file) != 0 || listen(fd, backlog) != 0 || !fix_table_put(&own_keys, &file.st_ino, &g->suffix.key)) {
        g->sockets = 0; /* UCX may try another port */
        return -1;
    }
    g->socket = file.st_ino;
    g->place  = place_of(&address);
    return 0;
}

/* It takes the same time wherever the keys differ. */
static bool shows_key(int client, const key *wanted)
{
    key shown       = {0};
    bool whole      = recv(client, &shown, sizeof(shown), MSG_DONTWAIT) == sizeof(shown);
    char difference = 0;

    if (memcmp(&shown, &first_bytes, sizeof(first_bytes)) == 0) {
        __atomic_add_fetch(&keyless_peers, 1, __ATOMIC_SEQ_CST);
    }
    for (size_t i = 0; i < sizeof(shown); i++) {
        difference |= shown.bytes[i] ^ wanted->bytes[i];
    }
    return whole && difference == 0;
}

unsigned fix_keyless_peers(void)
{
    return __atomic_load_n(&keyless_peers, __ATOMIC_SEQ_CST);
}

static bool may_enter(int listener, int client)
{
    struct stat file;
    key wanted;

    if (fstat(listener, &file) != 0) {
        return false;
    }
    return !fix_table_get(&own_keys, &file.st_ino, &wanted) || shows_key(client, &wanted);
}

static ucs_status_t wrap_accept(int listener, struct sockaddr *address, socklen_t *length, int *client)
{
    static const struct linger leave_nothing = {.l_onoff = 1};
    ucs_status_t status                      = ucs_socket_accept(listener, address, length, client);

    if (status != UCS_OK || may_enter(listener, *client)) {
        return status;
    }
    setsockopt(*client, SOL_SOCKET, SO_LINGER, &leave_nothing, sizeof(leave_nothing));
    close(*client);
    *client = -1;
    return UCS_ERR_NO_PROGRESS; /* UCX takes it that nobody is waiting */
}

/* The addresses. */

static ucs_status_t query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    const guard *g      = fix_state(iface);
    ucs_status_t status = g->real.iface_query(iface, attr);

    attr->iface_addr_len += sizeof(suffix);
    attr->ep_addr_len += sizeof(suffix);
    return status;
}

static ucs_status_t iface_address(uct_iface_h iface, uct_iface_addr_t *address)
{
    const guard *g = fix_state(iface);

    if (!within_endpoint_address) {
        memcpy((char *)address + IFACE_ADDRESS, &g->suffix, sizeof(suffix));
    }
    return g->real.iface_get_address(iface, address);
}

static ucs_status_t endpoint_address(uct_ep_h ep, uct_ep_addr_t *address)
{
    const guard *g = fix_state(ep->iface);
    ucs_status_t status;

    memcpy((char *)address + ENDPOINT_ADDRESS, &g->suffix, sizeof(suffix));
    within_endpoint_address = true; /* UCX gets the port from iface_address, with no room after it */
    status                  = g->real.ep_get_address(ep, address);
    within_endpoint_address = false;
    return status;
}

/* The side that connects. UCX may do so later, and several times, so the peer's key is
 * kept for as long as an endpoint leads there. */

/* A C program's address has no suffix, and only one can get here: the answer of its listener.
 * That has more fields after an endpoint's address, so looking for the mark is safe. */
static ucs_status_t learn_key(const place *peer, const void *address, size_t size)
{
    const suffix *s = (const suffix *)((const char *)address + size);

    for (size_t i = 0; i < sizeof(mark); i++) {
        if (s->mark[i] != mark[i]) {
            return FIX_UNGUARDED_PEER;
        }
    }
    return fix_table_put(&peers_keys, peer, &s->key) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

/* Follows learn_key, and ties the key to an endpoint. */
static ucs_status_t keep_key(const place *peer, uct_ep_h ep)
{
    if (!fix_table_put(&destination, &ep, peer)) {
        fix_table_drop(&peers_keys, peer, NULL);
        return UCS_ERR_NO_MEMORY;
    }
    return UCS_OK;
}

static void forget_key(uct_ep_h ep)
{
    place peer;

    if (fix_table_drop(&destination, &ep, &peer)) {
        fix_table_drop(&peers_keys, &peer, NULL);
    }
}

static void endpoint_destroy(uct_ep_h ep)
{
    const guard *g = fix_state(ep->iface);

    forget_key(ep);
    g->real.ep_destroy(ep);
}

/* An endpoint gets its peer's address either here, or later in endpoint_connect. */
static ucs_status_t endpoint_create(const uct_ep_params_t *params, uct_ep_h *ep)
{
    const uint64_t both = UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
    const guard *g      = fix_state(params->iface);
    ucs_status_t status;
    place peer;

    if ((params->field_mask & both) != both) {
        return g->real.ep_create(params, ep);
    }
    peer = place_named(params->dev_addr, params->iface_addr);
    if ((status = learn_key(&peer, params->iface_addr, IFACE_ADDRESS)) != UCS_OK) {
        return status;
    }
    if ((status = g->real.ep_create(params, ep)) != UCS_OK) {
        fix_table_drop(&peers_keys, &peer, NULL);
    } else if ((status = keep_key(&peer, *ep)) != UCS_OK) {
        g->real.ep_destroy(*ep);
    }
    return status;
}

static ucs_status_t prepare_to_connect(uct_ep_h ep, const uct_device_addr_t *device, const uct_ep_addr_t *address)
{
    place peer = place_named(device, address);

    forget_key(ep); /* both of the next two functions may run for one endpoint */
    return learn_key(&peer, address, ENDPOINT_ADDRESS) ?: keep_key(&peer, ep);
}

static ucs_status_t endpoint_connect(uct_ep_h ep, const uct_device_addr_t *device, const uct_ep_addr_t *address)
{
    const guard *g = fix_state(ep->iface);

    return prepare_to_connect(ep, device, address) ?: g->real.ep_connect_to_ep(ep, device, address);
}

/* Releases after 1.13 mostly connect this way, which goes past the iface's table. */
static ucs_status_t wrap_connect_v2(uct_ep_h ep, const uct_device_addr_t *device, const uct_ep_addr_t *address, const void *params)
{
    bool guarded        = ep->iface->ops.ep_connect_to_ep == endpoint_connect;
    ucs_status_t status = guarded ? prepare_to_connect(ep, device, address) : UCS_OK;

    return status ?: connect_v2(ep, device, address, params);
}

/* UCX sets connections up with this function, and sends messages with others. */
static ucs_status_t wrap_send(int fd, const void *data, size_t size)
{
    struct sockaddr_storage address = {0};
    ucs_status_t status             = UCS_OK;
    key peers;

    if (size >= sizeof(first_bytes) && memcmp(data, &first_bytes, sizeof(first_bytes)) == 0 &&
        getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) == 0) {
        place peer = place_of(&address);

        if (fix_table_get(&peers_keys, &peer, &peers)) {
            status = ucs_socket_send(fd, &peers, sizeof(peers));
        }
    }
    return status ?: ucs_socket_send(fd, data, size);
}

/* Opening and closing. */

static void free_guard(guard *g)
{
    fix_table_drop(&own_keys, &g->socket, NULL);
    free(g);
}

static void iface_close(uct_iface_h iface)
{
    guard *g = fix_state(iface);

    g->real.iface_close(iface);
    free_guard(g);
}

/* Checks that the iface has addresses of the known sizes, and that they name its one socket. */
static bool is_as_assumed(uct_iface_h iface, const guard *g)
{
    char device[MOST_DEVICE_ADDRESS], port[IFACE_ADDRESS];
    uct_iface_attr_t attr;
    place named;

    if (g->sockets != 1 || uct_iface_query(iface, &attr) != UCS_OK || attr.iface_addr_len != IFACE_ADDRESS ||
        attr.ep_addr_len != ENDPOINT_ADDRESS || attr.device_addr_len > sizeof(device) ||
        uct_iface_get_device_address(iface, (uct_device_addr_t *)device) != UCS_OK ||
        uct_iface_get_address(iface, (uct_iface_addr_t *)port) != UCS_OK) {
        return false;
    }
    named = place_named((uct_device_addr_t *)device, port);
    return memcmp(&named, &g->place, offsetof(struct sockaddr_in, sin_addr)) == 0; /* the family and the port */
}

ucs_status_t fix_open_guarded(fix_worker *worker, const fix_opening *how, uct_iface_h *iface)
{
    guard *g = calloc(1, sizeof(*g));
    uct_iface_ops_t *ops;
    ucs_status_t status;

    if (g == NULL || getrandom(&g->suffix.key, sizeof(key), 0) != sizeof(key)) {
        free(g);
        return UCS_ERR_NO_RESOURCE;
    }
    memcpy(g->suffix.mark, mark, sizeof(mark));
    opening = g;
    status  = fix_open(how, iface);
    opening = NULL;
    if (status == UCS_OK && !(is_as_assumed(*iface, g) && fix_set_state(*iface, g))) {
        uct_iface_close(*iface);
        worker->unguardable = true;
        status              = UCS_ERR_UNSUPPORTED;
    }
    if (status != UCS_OK) {
        free_guard(g);
        return status;
    }
    ops                    = &(*iface)->ops;
    g->real                = *ops;
    ops->iface_query       = query;
    ops->iface_get_address = iface_address;
    ops->iface_close       = iface_close;
    ops->ep_get_address    = endpoint_address;
    ops->ep_create         = endpoint_create;
    ops->ep_connect_to_ep  = endpoint_connect;
    ops->ep_destroy        = endpoint_destroy;
    return UCS_OK;
}

/* Each of these calls goes from one library to another, so -Bsymbolic-functions does no harm. */
bool fix_guard(void)
{
    static const fix_import imports[] = {
        {"listen", wrap_listen}, {"ucs_socket_accept", wrap_accept}, {"ucs_socket_send", wrap_send}, {NULL, NULL}};
    static const fix_import newer[] = {{"uct_ep_connect_to_ep_v2", wrap_connect_v2}, {NULL, NULL}};

    join_address = dlsym(RTLD_DEFAULT, "uct_tcp_ep_set_dest_addr");
    connect_v2   = dlsym(RTLD_DEFAULT, newer[0].name);
    return join_address != NULL && fix_transports() && fix_rebind(imports) && (connect_v2 == NULL || fix_rebind(newer));
}
