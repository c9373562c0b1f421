/* UCX opens descriptors without close-on-exec, also on its own thread. A child
 * from os/exec would keep its sockets open: peers would miss this process's
 * death, and its ports would stay bound. Marking them afterwards races with the
 * fork, so UCX's imports of those calls are bound to wrappers that add the
 * flag; accept.c has the last of them. No other library is touched. */
#define _GNU_SOURCE
#include "fix.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

static int wrap_socket(int domain, int type, int protocol)
{
    return socket(domain, type | SOCK_CLOEXEC, protocol);
}

static int wrap_epoll_create(int size)
{
    return epoll_create1(EPOLL_CLOEXEC);
}

static int wrap_pipe(int fds[2])
{
    return pipe2(fds, O_CLOEXEC);
}

static int wrap_timerfd_create(int clock, int flags)
{
    return timerfd_create(clock, flags | TFD_CLOEXEC);
}

static int wrap_open(const char *path, int flags, ...)
{
    mode_t mode = 0;
    va_list args;

    if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) {
        va_start(args, flags);
        mode = va_arg(args, mode_t);
        va_end(args);
    }
    return open(path, flags | O_CLOEXEC, mode);
}

bool fix_cloexec(void)
{
    static const fix_import imports[] = {
        {"socket", wrap_socket}, {"epoll_create", wrap_epoll_create},     {"pipe", wrap_pipe},
        {"open", wrap_open},     {"timerfd_create", wrap_timerfd_create},
        {NULL, NULL},
    };

    return fix_rebind(imports);
}
