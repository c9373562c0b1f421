/* All shared-memory senders to a worker write into one ring of slots, its FIFO. A sender claims
 * the next slot, fills it, and publishes it by flipping a bit. The worker reads in order, so a
 * sender that dies before publishing blocks all the others for good.
 *
 * Here the worker publishes such a slot itself, as an empty message that it then ignores. It must
 * know that the claimer will not write after all, or messages would be torn: see roster.c.
 *
 * This is for the sysv transport, which UCX prefers. Nothing counts who has mapped a posix FIFO. */
#include "fifo.h"

#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The start of a FIFO's segment, as UCX lays it out. The slots follow, on a cache line of their own. */
typedef struct fix_control {
    uint64_t head; /* counts the slots that have been claimed, but for the bit ASLEEP */
    socklen_t bell_size;
    struct sockaddr_un bell;     /* a datagram to this socket wakes the worker */
    _Alignas(128) uint64_t tail; /* counts those that have been read, in steps of several */
    pid_t owner;
} control;

/* The sender whose claim clears this bit rings the bell, after publishing. */
#define ASLEEP ((uint64_t)1 << 63)

typedef struct __attribute__((packed)) {
    uint8_t flags;
    uint8_t handler;
    uint16_t length;
    char buffer[24]; /* says where a message goes that is too large for the rest of the slot */
} slot;

enum {
    ODD_LAP = 1, /* a slot is published when this flag matches the lap in which it was claimed */
    INLINE  = 2,
};

#define NO_SLOT UINT64_MAX

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

/* The receiver. */

static slot *slot_at(const fix_fifo *f, uint64_t index)
{
    return (slot *)(f->slots + index % f->slot_count * f->slot_size);
}

static uint8_t lap_of(const fix_fifo *f, uint64_t index)
{
    return index & f->slot_count ? ODD_LAP : 0;
}

static uint64_t first_unpublished(const fix_fifo *f, uint64_t from, uint64_t to)
{
    for (uint64_t i = from; i < to; i++) {
        if ((LOAD(slot_at(f, i)->flags) & ODD_LAP) != lap_of(f, i)) {
            return i;
        }
    }
    return NO_SLOT;
}

static void publish_nothing(const fix_fifo *f, uint64_t index)
{
    slot *s = slot_at(f, index);

    s->handler = FIX_NOBODY;
    s->length  = 0;
    STORE(s->flags, INLINE | lap_of(f, index));
}

uint64_t fix_fifo_claimed(const fix_fifo *f)
{
    return LOAD(f->control->head) & ~ASLEEP;
}

/* The worker falls asleep only when it has read everything. */
bool fix_fifo_has_been_read(const fix_fifo *f, uint64_t claimed)
{
    return LOAD(f->control->tail) >= claimed || (LOAD(f->control->head) & ASLEEP);
}

static bool is_writing(const fix_roster *sender, uint64_t unused)
{
    return LOAD(sender->writing) != 0 || LOAD(sender->wiring) != 0;
}

/* Looks at the FIFO, and reports whether it has made a repair. That takes three looks, which
 * should be milliseconds apart. A sender that is seen outside a write has ended all earlier ones. */
bool fix_fifo_repair(fix_fifo *f)
{
    uint64_t head   = fix_fifo_claimed(f);
    uint64_t oldest = first_unpublished(f, LOAD(f->control->tail), head);
    bool stuck      = oldest != NO_SLOT && oldest == f->suspect;

    f->suspect = oldest;
    f->proofs  = stuck && fix_roster_clears_all(f->roster, f->id, is_writing, 0) ? f->proofs + 1 : 0;
    if (f->proofs < FIX_PROOFS) {
        return false;
    }
    for (uint64_t i = oldest; (i = first_unpublished(f, i, head)) != NO_SLOT; i++) {
        publish_nothing(f, i);
    }
    return true;
}

/* Follows the arming of the worker. UCX stops polling a transport that has no endpoint, and relies
 * on the bell. If a sender has cleared ASLEEP and then died, nobody would ever ring it. */
bool fix_fifo_will_wake(fix_fifo *f)
{
    int fd;

    if (LOAD(f->control->head) & ASLEEP) {
        return true;
    }
    if ((fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) >= 0) {
        sendto(fd, "", 1, MSG_DONTWAIT, (struct sockaddr *)&f->control->bell, f->control->bell_size);
        close(fd);
    }
    return false;
}

static ucs_status_t ignore(void *unused, void *data, size_t size, unsigned flags)
{
    return UCS_OK;
}

/* The sender. UCX's claim of a slot is a full barrier, so a mark is seen before it. */

static ucs_status_t send_inline(uct_ep_h ep, uint8_t handler, uint64_t header, const void *data, unsigned size)
{
    const fix_fifo *f  = fix_state(ep->iface);
    fix_roster *roster = f->roster;
    ucs_status_t status;

    STORE(roster->writing, 1);
    status = f->real.ep_am_short(ep, handler, header, data, size);
    STORE(roster->writing, 0);
    return status;
}

static ucs_status_t send_inline_parts(uct_ep_h ep, uint8_t handler, const uct_iov_t *parts, size_t count)
{
    const fix_fifo *f  = fix_state(ep->iface);
    fix_roster *roster = f->roster;
    ucs_status_t status;

    STORE(roster->writing, 1);
    status = f->real.ep_am_short_iov(ep, handler, parts, count);
    STORE(roster->writing, 0);
    return status;
}

/* UCX's own thread may send a wire-up message at the same time, so those have a mark that counts.
 * For all messages, that would cost a tenth of a stream's speed. */
static ssize_t send_in_buffer(uct_ep_h ep, uint8_t handler, uct_pack_callback_t pack, void *arg, unsigned flags)
{
    const fix_fifo *f  = fix_state(ep->iface);
    fix_roster *roster = f->roster;
    fix_packer packer  = {pack, arg, roster};
    ssize_t size;

    if (handler == FIX_FIRST_FRAGMENT) {
        pack = fix_pack_first_fragment;
        arg  = &packer;
    }
    if (handler == FIX_WIRE_UP) {
        __atomic_add_fetch(&roster->wiring, 1, __ATOMIC_SEQ_CST);
        fix_begin_life_check(ep); /* a keepalive is such a message */
        size = f->real.ep_am_bcopy(ep, handler, pack, arg, flags);
        fix_end_life_check();
        __atomic_sub_fetch(&roster->wiring, 1, __ATOMIC_SEQ_CST);
        return size;
    }
    STORE(roster->writing, 1);
    size = f->real.ep_am_bcopy(ep, handler, pack, arg, flags);
    STORE(roster->writing, 0);
    return size;
}

/* Gives NULL on failure. The address of a sysv iface is the id of its FIFO's segment. */
static char *attach(int id, fix_sign **end)
{
    struct shmid_ds segment;
    char *memory;

    if (shmctl(id, IPC_STAT, &segment) != 0 || (memory = shmat(id, NULL, 0)) == (void *)-1) {
        return NULL;
    }
    *end = (fix_sign *)(memory + segment.shm_segsz) - 1;
    return memory;
}

/* It fails if the FIFO has gone, or is not a ucxrx worker's. */
bool fix_read_sign(int id, fix_sign *sign)
{
    fix_sign *theirs;
    char *memory = attach(id, &theirs);

    if (memory == NULL) {
        return false;
    }
    *sign = *theirs;
    shmdt(memory);
    return sign->format == FIX_ROSTER_FORMAT;
}

static ucs_status_t endpoint_create(const uct_ep_params_t *params, uct_ep_h *ep)
{
    const fix_fifo *f = fix_state(params->iface);
    ucs_status_t status;
    fix_sign theirs;
    uint64_t id;

    memcpy(&id, params->iface_addr, sizeof(id));
    if (!fix_read_sign(id, &theirs)) {
        return f->real.ep_create(params, ep);
    }
    status = theirs.pids == f->pids ? f->real.ep_create(params, ep) : fix_create_in_other_pids(f, params, theirs.roster, ep);
    if (status == UCS_OK) {
        fix_roster_attached(f->roster, *ep, theirs.roster);
    }
    return status;
}

static ucs_status_t endpoint_check(uct_ep_h ep, unsigned flags, uct_completion_t *completion)
{
    const fix_fifo *f = fix_state(ep->iface);
    ucs_status_t status;

    fix_begin_life_check(ep);
    status = f->real.ep_check(ep, flags, completion);
    fix_end_life_check();
    return status;
}

static void endpoint_destroy(uct_ep_h ep)
{
    const fix_fifo *f = fix_state(ep->iface);

    fix_roster_detaching(f->roster, ep);
    fix_forget_other_pids(ep);
    f->real.ep_destroy(ep);
}

/* Opening and closing. */

/* Gives NULL for any other iface. */
fix_fifo *fix_fifo_of(uct_iface_h iface)
{
    return iface->ops.ep_am_bcopy == send_in_buffer ? fix_state(iface) : NULL;
}

static void free_fifo(fix_fifo *f)
{
    if (f->control != NULL) {
        shmdt(f->control);
    }
    if (f->roster != NULL) {
        fix_roster_destroy(f->roster);
    }
    free(f->partials);
    free(f);
}

static void iface_close(uct_iface_h iface)
{
    fix_fifo *f = fix_state(iface);

    f->real.iface_close(iface);
    f->worker->fifo = NULL;
    free_fifo(f);
}

/* In a new FIFO, every slot has ODD_LAP alone, and zeros follow the last. Cache lines have 64 or 128 bytes. */
static bool find_slots(fix_fifo *f, const char *end)
{
    for (size_t line = 64; line <= 128 && f->slot_count == 0; line *= 2) {
        f->slots = (char *)&f->control->tail + line;
        for (const char *at = f->slots; at + f->slot_size <= end && ((slot *)at)->flags == ODD_LAP; at += f->slot_size) {
            f->slot_count++;
        }
    }
    return f->slot_count > 1 && (f->slot_count & (f->slot_count - 1)) == 0;
}

/* Attaches the new FIFO, and checks all that this file assumes of it. */
static fix_sign *examine(fix_fifo *f, uct_iface_h iface)
{
    uct_iface_attr_t attr;
    uint64_t id;
    fix_sign *end;

    if (uct_iface_query(iface, &attr) != UCS_OK || attr.iface_addr_len != sizeof(id) || (attr.cap.flags & UCT_IFACE_FLAG_AM_ZCOPY) ||
        uct_iface_get_address(iface, (uct_iface_addr_t *)&id) != UCS_OK || (f->control = (control *)attach(id, &end)) == NULL) {
        return NULL;
    }
    f->id        = id;
    f->slot_size = sizeof(slot) + attr.cap.am.max_short;
    if (f->control->head != 0 || f->control->tail != 0 || f->control->owner != getpid() ||
        f->control->bell.sun_family != AF_UNIX || !find_slots(f, (char *)end) || memcmp(end, &(fix_sign){0}, sizeof(*end)) != 0) {
        return NULL;
    }
    return end;
}

/* A FIFO that is not as assumed does without repairs. The roster comes first, so that if
 * shared memory has run out, UCX fails too and says so. */
ucs_status_t fix_open_repairable(fix_worker *worker, const fix_opening *how, uct_iface_h *iface)
{
    fix_fifo *f = calloc(1, sizeof(*f));
    uct_iface_ops_t *ops;
    ucs_status_t status;
    fix_sign *ours;

    if (f == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    f->roster = fix_roster_create();
    status    = fix_open(how, iface);
    if (status != UCS_OK || f->roster == NULL || (ours = examine(f, *iface)) == NULL ||
        uct_iface_set_am_handler(*iface, FIX_NOBODY, ignore, NULL, UCT_CB_FLAG_ASYNC) != UCS_OK || !fix_set_state(*iface, f)) {
        free_fifo(f);
        return status;
    }
    f->pids              = fix_namespace(FIX_OWN_PIDS);
    *ours                = (fix_sign){FIX_ROSTER_FORMAT, f->roster->name, f->pids, fix_namespace(FIX_OWN_NETWORK)};
    ops                  = &(*iface)->ops;
    f->real              = *ops;
    f->suspect           = NO_SLOT;
    f->worker            = worker;
    worker->fifo         = f;
    ops->ep_am_short     = send_inline;
    ops->ep_am_short_iov = send_inline_parts;
    ops->ep_am_bcopy     = send_in_buffer;
    ops->ep_create       = endpoint_create;
    ops->ep_check        = endpoint_check;
    ops->ep_destroy      = endpoint_destroy;
    ops->iface_close     = iface_close;
    return UCS_OK;
}
