/* When accept fails for want of descriptors or memory, UCX closes its listening
 * socket for good, and goes on watching that descriptor's number. It does so
 * even with no client waiting. Here the client stays in the backlog instead. */
#define _GNU_SOURCE
#include "fix.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

static int wrap_accept(int fd, struct sockaddr *address, socklen_t *length)
{
    enum { PAUSE_US = 1000 };
    int client = accept4(fd, address, length, SOCK_CLOEXEC); /* see cloexec.c */

    if (client < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0) {
            usleep(PAUSE_US); /* or UCX's thread would spin */
        }
        errno = EAGAIN;
    }
    return client;
}

bool fix_accept(void)
{
    static const fix_import imports[] = {{"accept", wrap_accept}, {NULL, NULL}};

    return fix_rebind(imports);
}
