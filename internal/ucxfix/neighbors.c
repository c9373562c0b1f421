/* UCX moves a listener's connection to shared memory if the peer is in its IPC namespace. That then
 * hangs if the peer has another user, or another network namespace, which wake-ups cannot leave.
 * Here a guarded worker stays on TCP with such a peer. For a connection by address, Go sees to that. */
#include "fifo.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

/* Gives 0 if it cannot be seen. */
uint64_t fix_namespace(const char *path)
{
    struct stat file;

    return stat(path, &file) == 0 ? file.st_ino : 0;
}

/* Both of these say yes for a peer that has gone, which UCX finds out by itself. */

static bool sysv_works(uint64_t id)
{
    struct shmid_ds segment;
    fix_sign sign;

    if (shmctl(id, IPC_STAT, &segment) != 0) {
        return errno != EACCES;
    }
    return segment.shm_perm.uid == geteuid() && (!fix_read_sign(id, &sign) || sign.network == fix_namespace(FIX_OWN_NETWORK));
}

/* By default, the id of a posix segment has the process id of its owner. */
static bool posix_works(uint64_t id)
{
    const uint64_t has_pid = (uint64_t)1 << 63, pid_mask = (1 << 30) - 1;
    struct stat link, network = {0};
    char path[64];

    snprintf(path, sizeof(path), "/proc/%u/ns/net", (unsigned)(id & pid_mask));
    if (!(id & has_pid) || lstat(path, &link) != 0 || (stat(path, &network) != 0 && errno == ENOENT)) {
        return true;
    }
    return link.st_uid == geteuid() && network.st_ino == fix_namespace(FIX_OWN_NETWORK);
}

static _Atomic uct_iface_close_func_t close_posix; /* the same for every such transport */

/* It is only there to mark the iface. */
static void close_marked_posix(uct_iface_h iface)
{
    close_posix(iface);
}

void fix_mark_posix(uct_iface_h iface)
{
    close_posix            = iface->ops.iface_close;
    iface->ops.iface_close = close_marked_posix;
}

/* It is true for every other kind of iface. The address of these two begins with the id of the FIFO's segment. */
bool fix_may_share_memory(uct_iface_h iface, const uct_iface_addr_t *address)
{
    const fix_fifo *f = fix_fifo_of(iface);
    bool is_sysv      = f != NULL && f->worker->guard;
    uint64_t id;

    if (!is_sysv && iface->ops.iface_close != close_marked_posix) {
        return true;
    }
    memcpy(&id, address, sizeof(id));
    return is_sysv ? sysv_works(id) : posix_works(id);
}
