/* The TCP transport of a guarded worker, which guard.c, peers.c, numbers.c, alias.c and sockets.c make up.
 *
 * UCX opens one transport for each network device, and guesses which two reach each other. A guarded
 * worker has just one, and it works as a plain socket does: it listens on all of the host's addresses,
 * and the kernel's routes choose the device. UCX knows it by a made-up address, its alias. */
#ifndef UCXRX_FIX_TCP_H
#define UCXRX_FIX_TCP_H

#include "fix.h"

#include <netinet/in.h>
#include <sys/types.h>

typedef struct {
    char bytes[16];
} fix_key;

/* This follows UCX's own bytes in the address of an iface, and in that of an endpoint. */
#define FIX_MARK "rxK2"
typedef struct __attribute__((packed)) {
    char mark[sizeof(FIX_MARK) - 1];
    fix_key key;
    fix_alias alias;
} fix_suffix;

/* UCX's bytes are the port in the first kind, and the port and a number in the second. */
enum { FIX_IFACE_ADDRESS = 2, FIX_ENDPOINT_ADDRESS = 10 };

/* Either goes with a device's address. That of a real device may have 16 bytes of IPv6 address instead. */
typedef struct __attribute__((packed)) {
    uint8_t flags, family;
    struct in_addr ip;
} fix_device;

/* Each connection begins with this, and UCX's FIX_FIRST_BYTES follow. */
typedef struct {
    fix_key key;      /* of the worker that accepts */
    fix_alias caller; /* the worker that connects */
} fix_preamble;
#define FIX_FIRST_BYTES 0xCAFEBABE12345678

/* The state of a guarded iface. */
typedef struct {
    uct_iface_ops_t real;
    fix_worker *worker;
    fix_suffix suffix;
    unsigned sockets; /* on which it has listened */
    ino_t socket;     /* unlike a descriptor's number, this is not used again at once */

    fix_handler wire_up; /* UCX's own */
    uint64_t answers;    /* connections that it has opened to answer a keepalive */
} fix_guarded;

/* alias.c. An alias is shown to UCX as an IPv4 address and a port, in one of three ranges. */
typedef enum { FIX_BELOW, FIX_PLAIN, FIX_ABOVE } fix_range;
struct sockaddr_in fix_show_alias(fix_alias alias, fix_range range);
fix_device fix_show_device(fix_alias alias, fix_range range);
fix_alias fix_read_alias(const void *sockaddr, fix_range *range);
fix_alias fix_make_alias(uint32_t random, uint16_t port);

/* sockets.c */
typedef struct {
    fix_alias own, peer; /* own is 0 unless the socket was accepted */
    fix_range range;     /* in which UCX has been shown the peer */
    fix_ip caller;       /* where an accepted one came from */
} fix_socket;
fix_ip fix_ip_of(const struct sockaddr_storage *address);
int fix_bind_socket(int fd, const fix_ip *ip, uint16_t port);
int fix_connect_socket(int fd, const fix_ip *from, const fix_ip *to, uint16_t port);
bool fix_note_socket(int fd, const fix_socket *note);
bool fix_recall_socket(int fd, fix_socket *note);

/* guard.c */
fix_guarded *fix_guarded_of(uct_iface_h iface);

/* managers.c */
bool fix_managers(void);
void fix_limit_dial(int fd);

/* numbers.c */
bool fix_numbers(void);

/* peers.c */
bool fix_peers(void);
void fix_wrap_endpoints(uct_iface_ops_t *ops);
bool fix_knows_route(const fix_guarded *g, const uct_iface_addr_t *address);

/* reach.c. It is NULL outside fix_connect. */
const fix_way *fix_chosen_way(void);

static inline bool fix_is_unspecified(const fix_ip *ip)
{
    return IN6_IS_ADDR_UNSPECIFIED(ip);
}

/* Gives the one address that a worker is confined to, or else the unspecified one. */
static inline fix_ip fix_only_address(const fix_worker *worker)
{
    return worker->addresses.count == 1 ? worker->addresses.list[0] : in6addr_any;
}

#endif
