/* The real sockets behind aliases. UCX makes each for IPv4, since that is what it is shown. */
#define _GNU_SOURCE
#include "tcp.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { IPV4_OFFSET = 12 }; /* within a fix_ip */

fix_ip fix_ip_of(const struct sockaddr_storage *address)
{
    fix_ip ip = {.s6_addr = {[IPV4_OFFSET - 2] = 0xff, 0xff}};

    if (address->ss_family == AF_INET6) {
        return ((const struct sockaddr_in6 *)address)->sin6_addr;
    }
    memcpy(ip.s6_addr + IPV4_OFFSET, &((const struct sockaddr_in *)address)->sin_addr, sizeof(struct in_addr));
    return ip;
}

typedef int socket_call(int, const struct sockaddr *, socklen_t);

static int call_with(socket_call *call, int fd, const fix_ip *ip, uint16_t port)
{
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *ip};
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};

    if (!IN6_IS_ADDR_V4MAPPED(ip)) {
        return call(fd, (struct sockaddr *)&six, sizeof(six));
    }
    memcpy(&four.sin_addr, ip->s6_addr + IPV4_OFFSET, sizeof(four.sin_addr));
    return call(fd, (struct sockaddr *)&four, sizeof(four));
}

/* These are all that UCX sets before it binds or connects. Setting a buffer's size
 * ends the kernel's tuning of it, so an option is copied only if it differs. */
static void copy_options(int from, int to)
{
    static const int options[][2] = {
        {SOL_SOCKET, SO_REUSEADDR}, {SOL_SOCKET, SO_SNDBUF},      {SOL_SOCKET, SO_RCVBUF},
        {SOL_SOCKET, SO_KEEPALIVE}, {IPPROTO_TCP, TCP_NODELAY},   {IPPROTO_TCP, TCP_SYNCNT},
        {IPPROTO_TCP, TCP_KEEPCNT}, {IPPROTO_TCP, TCP_KEEPINTVL}, {IPPROTO_TCP, TCP_KEEPIDLE},
    };

    for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++) {
        int level = options[i][0], name = options[i][1], wanted = 0, found = 0;

        getsockopt(from, level, name, &wanted, &(socklen_t){sizeof(int)});
        getsockopt(to, level, name, &found, &(socklen_t){sizeof(int)});
        if (wanted != found) {
            setsockopt(to, level, name, &wanted, sizeof(int));
        }
    }
}

/* Puts a socket for both families in the place of a new IPv4 one. */
static int add_ipv6(int fd)
{
    int blocking = fcntl(fd, F_GETFL) & O_NONBLOCK ? SOCK_NONBLOCK : 0;
    int both     = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | blocking, 0);
    int result;

    if (both < 0) {
        return -1;
    }
    copy_options(fd, both);
    setsockopt(both, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    result = dup3(both, fd, O_CLOEXEC);
    close(both);
    return result < 0 ? -1 : 0;
}

/* The unspecified ip stands for every address, in whichever families the kernel has. */
int fix_bind_socket(int fd, const fix_ip *ip, uint16_t port)
{
    fix_ip any_ipv4 = fix_ip_of(&(struct sockaddr_storage){.ss_family = AF_INET});

    if (IN6_IS_ADDR_V4MAPPED(ip) || add_ipv6(fd) == 0) {
        return call_with(bind, fd, ip, port);
    }
    return errno == EAFNOSUPPORT && fix_is_unspecified(ip) ? call_with(bind, fd, &any_ipv4, port) : -1;
}

/* The kernel chooses the source if from is unspecified, or of the other family. */
int fix_connect_socket(int fd, const fix_ip *from, const fix_ip *to, uint16_t port)
{
    if (!IN6_IS_ADDR_V4MAPPED(to) && add_ipv6(fd) != 0) {
        return -1;
    }
    if (!fix_is_unspecified(from) && IN6_IS_ADDR_V4MAPPED(from) == IN6_IS_ADDR_V4MAPPED(to)) {
        setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
        if (call_with(bind, fd, from, 0) != 0) {
            return -1;
        }
    }
    return call_with(connect, fd, to, port);
}

/* The notes are indexed by descriptor. Nothing reports a close, so the inode says whether one still holds. */
typedef struct {
    fix_socket note;
    ino_t inode;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;
static int entry_count;

static ino_t inode_of(int fd)
{
    struct stat file;

    return fstat(fd, &file) == 0 ? file.st_ino : 0;
}

static bool make_room_for(int fd)
{
    int count = 2 * fd + 1;
    entry *more;

    if (fd < entry_count) {
        return true;
    }
    if ((more = realloc(entries, count * sizeof(entry))) == NULL) {
        return false;
    }
    memset(more + entry_count, 0, (count - entry_count) * sizeof(entry));
    entries     = more;
    entry_count = count;
    return true;
}

/* It fails without memory. */
bool fix_note_socket(int fd, const fix_socket *note)
{
    bool has_room;

    pthread_mutex_lock(&lock);
    if ((has_room = make_room_for(fd))) {
        entries[fd] = (entry){*note, inode_of(fd)};
    }
    pthread_mutex_unlock(&lock);
    return has_room;
}

bool fix_recall_socket(int fd, fix_socket *note)
{
    bool found;

    pthread_mutex_lock(&lock);
    if ((found = fd < entry_count && entries[fd].inode == inode_of(fd))) {
        *note = entries[fd].note;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

/* Finds an open connection that peer has made to the worker, and gives the address that it came from. */
bool fix_find_caller(const fix_worker *worker, fix_alias peer, fix_ip *ip)
{
    bool found = false;

    pthread_mutex_lock(&lock);
    for (int fd = 0; fd < entry_count && !found; fd++) {
        const fix_socket *note = &entries[fd].note;

        if ((found = note->peer == peer && note->own == worker->alias && entries[fd].inode == inode_of(fd))) {
            *ip = note->caller;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}
