/* UCX takes a TCP connection from anybody, and then obeys requests to write anywhere in the
 * process's memory.
 *
 * Here a worker's port has a random key, and a connection that does not begin with it is
 * closed before UCX sees it. The key follows the port within UCX's own addresses. So it
 * reaches those who are given the worker's address, those whom the worker connects to, and
 * those whom its listener accepts. A listener's own port has no key.
 *
 * This file opens the port and accepts; peers.c is the side that connects. */
#define _GNU_SOURCE
#include "table.h"
#include "tcp.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <ucs/sys/sock.h>
#include <unistd.h>

static fix_table listening = FIX_TABLE(ino_t, fix_guarded *);

static unsigned keyless_peers; /* connections that began as UCX's own do */

static __thread fix_guarded *opening;

/* Listening. */

/* UCX binds the address that it has been shown: this port, and from 1.18 the source of each connection. */
static int wrap_bind(int fd, const struct sockaddr *address, socklen_t length)
{
    fix_range range;
    fix_alias alias = length == sizeof(struct sockaddr_in) ? fix_read_alias(address, &range) : 0;
    fix_ip real;

    if (alias == 0) {
        return bind(fd, address, length);
    }
    if (opening == NULL) {
        return 0; /* peers.c chooses the source */
    }
    real = fix_only_address(opening->worker);
    return fix_bind_socket(fd, &real, (uint16_t)alias);
}

/* The kernel keeps a connection to itself until its first bytes have come, so nothing here
 * has to wait for them. It hands over one that stays silent, to be closed, after this long. */
enum { SILENT_SECONDS = 7 };

static int wrap_listen(int fd, int backlog)
{
    fix_guarded *g              = opening;
    struct sockaddr_in6 address = {0}; /* both families have the port in one place */
    struct stat file;

    if (g == NULL || g->sockets++ != 0) {
        return listen(fd, backlog);
    }
    if (setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){SILENT_SECONDS}, sizeof(int)) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) != 0 ||
        fstat(fd, &file) != 0 || listen(fd, backlog) != 0 || !fix_table_put(&listening, &file.st_ino, &g)) {
        g->sockets = 0; /* UCX may try another port */
        return -1;
    }
    g->socket = file.st_ino;
    g->worker->alias |= ntohs(address.sin6_port);
    g->suffix.alias = g->worker->alias;
    return 0;
}

/* Accepting. */

/* A worker with several named devices listens on all, and so has to turn the others away. */
static bool came_to_named_device(const fix_addresses *named, int client)
{
    struct sockaddr_storage address = {0};
    bool found                      = named->count == 0;
    fix_ip own;

    getsockname(client, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    own = fix_ip_of(&address);
    for (unsigned i = 0; i < named->count; i++) {
        found |= IN6_ARE_ADDR_EQUAL(&own, &named->list[i]);
    }
    return found;
}

/* It takes the same time wherever the keys differ. */
static bool shows_key(int client, const fix_guarded *g, fix_preamble *shown)
{
    bool whole      = recv(client, shown, sizeof(*shown), MSG_DONTWAIT) == sizeof(*shown);
    char difference = 0;

    if (memcmp(shown, &(uint64_t){FIX_FIRST_BYTES}, sizeof(uint64_t)) == 0) {
        __atomic_add_fetch(&keyless_peers, 1, __ATOMIC_SEQ_CST);
    }
    for (size_t i = 0; i < sizeof(fix_key); i++) {
        difference |= shown->key.bytes[i] ^ g->suffix.key.bytes[i];
    }
    return whole && difference == 0;
}

unsigned fix_keyless_peers(void)
{
    return __atomic_load_n(&keyless_peers, __ATOMIC_SEQ_CST);
}

static bool may_enter(int listener, int client, const struct sockaddr_storage *from)
{
    fix_preamble shown = {0};
    struct stat file;
    fix_guarded *g;

    if (fstat(listener, &file) != 0) {
        return false;
    }
    if (!fix_table_get(&listening, &file.st_ino, &g)) {
        return true;
    }
    return came_to_named_device(&g->worker->addresses, client) && shows_key(client, g, &shown) &&
           fix_note_socket(client, &(fix_socket){.own = g->suffix.alias, .peer = shown.caller, .caller = fix_ip_of(from)});
}

static ucs_status_t wrap_accept(int listener, struct sockaddr *address, socklen_t *length, int *client)
{
    static const struct linger leave_nothing = {.l_onoff = 1};
    ucs_status_t status                      = ucs_socket_accept(listener, address, length, client);

    if (status != UCS_OK || may_enter(listener, *client, (struct sockaddr_storage *)address)) {
        return status;
    }
    setsockopt(*client, SOL_SOCKET, SO_LINGER, &leave_nothing, sizeof(leave_nothing));
    close(*client);
    *client = -1;
    return UCS_ERR_NO_PROGRESS; /* UCX takes it that nobody is waiting */
}

/* Opening and closing. */

static ucs_status_t query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    const fix_guarded *g = fix_state(iface);
    ucs_status_t status  = g->real.iface_query(iface, attr);

    attr->iface_addr_len += sizeof(fix_suffix);
    attr->ep_addr_len += sizeof(fix_suffix);
    return status;
}

/* Gives NULL for any other iface. */
fix_guarded *fix_guarded_of(uct_iface_h iface)
{
    return iface->ops.iface_query == query ? fix_state(iface) : NULL;
}

static void free_guard(fix_guarded *g)
{
    fix_table_drop(&listening, &g->socket, NULL);
    free(g);
}

static void iface_close(uct_iface_h iface)
{
    fix_guarded *g = fix_state(iface);

    g->real.iface_close(iface);
    free_guard(g);
}

/* Checks that the iface has addresses of the known sizes and layout, and that they name its one socket. */
static bool is_as_assumed(uct_iface_h iface, const fix_guarded *g)
{
    struct sockaddr_in shown = fix_show_alias(g->suffix.alias, FIX_PLAIN);
    fix_device device, expected = fix_show_device(g->suffix.alias, FIX_PLAIN);
    uct_iface_attr_t attr;
    in_port_t port;

    return g->sockets == 1 && uct_iface_query(iface, &attr) == UCS_OK && attr.iface_addr_len == FIX_IFACE_ADDRESS &&
           attr.ep_addr_len == FIX_ENDPOINT_ADDRESS && attr.device_addr_len == sizeof(device) &&
           uct_iface_get_device_address(iface, (uct_device_addr_t *)&device) == UCS_OK &&
           uct_iface_get_address(iface, (uct_iface_addr_t *)&port) == UCS_OK &&
           memcmp(&device, &expected, sizeof(device)) == 0 && port == shown.sin_port;
}

ucs_status_t fix_open_guarded(fix_worker *worker, const fix_opening *how, uct_iface_h *iface)
{
    fix_guarded *g = calloc(1, sizeof(*g));
    uct_iface_ops_t *ops;
    ucs_status_t status;
    uint32_t random;

    if (g == NULL || getrandom(&g->suffix.key, sizeof(fix_key), 0) != sizeof(fix_key) ||
        getrandom(&random, sizeof(random), 0) != sizeof(random)) {
        free(g);
        return UCS_ERR_NO_RESOURCE;
    }
    memcpy(g->suffix.mark, FIX_MARK, sizeof(g->suffix.mark));
    g->worker     = worker;
    worker->alias = fix_make_alias(random | 1, 0);
    opening       = g;
    status        = fix_open_tcp(worker, how, iface);
    opening       = NULL;
    if (status == UCS_OK && !(is_as_assumed(*iface, g) && fix_set_state(*iface, g))) {
        uct_iface_close(*iface);
        worker->unguardable = true;
        status              = UCS_ERR_UNSUPPORTED;
    }
    if (status != UCS_OK) {
        free_guard(g);
        return status;
    }
    ops              = &(*iface)->ops;
    g->real          = *ops;
    ops->iface_query = query;
    ops->iface_close = iface_close;
    fix_wrap_endpoints(ops);
    return UCS_OK;
}

/* Each of the calls that the guard wraps goes from one library to another, so -Bsymbolic-functions does no harm. */
bool fix_guard(void)
{
    static const fix_import imports[] = {{"bind", wrap_bind}, {"listen", wrap_listen}, {"ucs_socket_accept", wrap_accept}, {NULL, NULL}};

    return fix_managers() && fix_peers() && fix_numbers() && fix_rebind(imports);
}
