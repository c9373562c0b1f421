/* UCX keeps each tagged message that no receive has matched in a list, without limit, and has
 * no call that tells how much is there. But what its probe returns is an entry of that list.
 * So this file follows the links from there, and adds up the memory. It changes nothing.
 *
 * Messages join the list at its end, and leave it only when we post a receive. So each is counted
 * once, when somebody asks for the sum, and taken off just before the receive that will match it. */
#include "worker.h"

typedef struct fix_link {
    struct fix_link *prev, *next;
} fix_link;

/* This is UCX's ucp_recv_desc, and the start of the message's first fragment. */
typedef struct {
    fix_link same_tag, all; /* "all" is a ring, through one more link that lies in the worker */
    uint32_t length;        /* of the fragment, with its header */
    uint32_t header_length;
    uint16_t flags;
    uint64_t tag;
    uint64_t total_length; /* only if more fragments follow */
} entry;

enum {
    IN_SEGMENT = 1, /* it keeps a whole receive buffer of its transport; otherwise it is a copy */
    EAGER      = 2, /* its data has come; otherwise that waits at the sender */
    WHOLE      = 4, /* it is eager, and has one fragment */
};

static bool has_more_fragments(const entry *e)
{
    return (e->flags & (EAGER | WHOLE)) == EAGER;
}

/* A copy goes into a buffer of 64 bytes times a power of four: see RX_MPOOL_SIZES in package tuning. */
static size_t copy_size(size_t length)
{
    enum { HEADROOM = 128 };
    size_t size = 64;

    while (size < length) {
        size *= 4;
    }
    return HEADROOM + size;
}

static size_t memory_of(const fix_backlog *backlog, const entry *e)
{
    size_t each = e->flags & IN_SEGMENT ? backlog->segment : copy_size(e->length);

    return has_more_fragments(e) ? (e->total_length / (e->length ?: 1) + 1) * each : each;
}

/* Checks an entry against what the probe has said, before any of its links is followed. */
static bool is_as_assumed(const entry *e, const ucp_tag_recv_info_t *info)
{
    if (e->tag != info->sender_tag || e->header_length < sizeof(e->tag) || e->header_length > e->length) {
        return false;
    }
    if (e->flags & WHOLE) {
        return e->length - e->header_length == info->length;
    }
    return !has_more_fragments(e) || e->total_length == info->length;
}

/* Gives the oldest message that a receive would match, or NULL. */
static entry *probe(fix_backlog *backlog, ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t mask)
{
    ucp_tag_recv_info_t info;
    entry *e = (entry *)ucp_tag_probe_nb(worker, tag, mask, 0, &info);

    if (e != NULL && !is_as_assumed(e, &info)) {
        backlog->readable = false;
        backlog->bytes    = 0;
        return NULL;
    }
    return e;
}

/* Brings the sum up to date. */
void fix_backlog_count(fix_backlog *backlog, ucp_worker_h worker)
{
    /* If the newest one has left behind our back, its neighbour no longer points at it. */
    if (backlog->bytes == 0 || backlog->newest->next->prev != backlog->newest) {
        const entry *oldest = backlog->readable ? probe(backlog, worker, 0, 0) : NULL;

        backlog->bytes = 0;
        if (oldest == NULL) {
            return;
        }
        backlog->list = backlog->newest = oldest->all.prev;
    }
    while (backlog->newest->next != backlog->list) {
        backlog->newest = backlog->newest->next;
        backlog->bytes += memory_of(backlog, (entry *)((char *)backlog->newest - offsetof(entry, all)));
    }
}

/* Comes just before each receive is posted, unless the sum is 0. */
void fix_backlog_take(fix_backlog *backlog, ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t mask)
{
    const entry *e = probe(backlog, worker, tag, mask);

    if (e == NULL) {
        return;
    }
    fix_backlog_count(backlog, worker); /* so that e is in the sum */
    if (backlog->bytes == 0) {
        return;
    }
    backlog->bytes -= memory_of(backlog, e);
    if (backlog->newest == &e->all) {
        backlog->newest = e->all.prev;
    }
}
