/* UCX sends a tagged message of middling size at once, in several fragments. If the sender dies between
 * two of them, the receive that the message has matched never ends, and cannot be cancelled. So its buffer
 * is lost to the worker. UCX cannot end it, since a fragment does not say which endpoint it came by.
 *
 * But each has the message's number, and a worker numbers its messages upwards from a random start. So a
 * sender notes its latest number on its roster, and the receiver notes which messages are partial. Once no
 * living sender can own one, the receiver makes up the missing fragments, and the receive ends as failed.
 *
 * Like fifo.c, this is for the sysv transport. */
#include "fifo.h"

#include <stdlib.h>

/* These are UCX's headers, which the data follows. */
typedef struct __attribute__((packed)) {
    uint64_t tag, size, number;
} first_header;

typedef struct __attribute__((packed)) {
    uint64_t number, offset;
} later_header;

typedef struct fix_partial {
    first_header header;
    uint64_t arrived;
    bool moved;       /* since the last look */
    unsigned proofs;  /* in a row, that its sender has gone */
    uint64_t claimed; /* slots of the FIFO at the last of those; none of its fragments lies further on */
} partial;

/* The sender. It runs before the fragment is published. */
size_t fix_pack_first_fragment(void *to, void *packer)
{
    const fix_packer *p = packer;
    size_t size         = p->pack(to, p->arg);

    __atomic_store_n(&p->roster->latest_message, ((first_header *)to)->number, __ATOMIC_RELEASE);
    return size;
}

/* The receiver. A message that it does not note is only never finished. */

static void add_partial(fix_fifo *f, const first_header *header, size_t arrived)
{
    size_t *count = &f->worker->partial_messages;

    if (*count == f->partial_room) {
        partial *more = realloc(f->partials, (2 * *count + 8) * sizeof(partial));

        if (more == NULL) {
            return;
        }
        f->partials     = more;
        f->partial_room = 2 * *count + 8;
    }
    f->partials[(*count)++] = (partial){.header = *header, .arrived = arrived, .moved = true};
}

static void remove_partial(fix_fifo *f, partial *p)
{
    *p = f->partials[--f->worker->partial_messages];
}

static ucs_status_t on_first(void *fifo, void *data, size_t size, unsigned flags)
{
    fix_fifo *f                = fifo;
    const first_header *header = data;

    if (size >= sizeof(*header) && size - sizeof(*header) < header->size) {
        add_partial(f, header, size - sizeof(*header));
    }
    return f->first.function(f->first.arg, data, size, flags);
}

static ucs_status_t on_later(void *fifo, void *data, size_t size, unsigned flags)
{
    fix_fifo *f                = fifo;
    const later_header *header = data;

    for (size_t i = f->worker->partial_messages; i-- > 0;) {
        partial *p = &f->partials[i];

        if (p->header.number == header->number) {
            bool in_turn = p->arrived == header->offset; /* or some fragments take another transport */

            p->arrived += size - sizeof(*header);
            p->moved = true;
            if (!in_turn || p->arrived >= p->header.size) {
                remove_partial(f, p);
            }
            break;
        }
    }
    return f->later.function(f->later.arg, data, size, flags);
}

static bool in_force;

fix_handler fix_watch_fragments(uct_iface_h iface, uint8_t id, fix_handler handler)
{
    fix_fifo *f = in_force ? fix_fifo_of(iface) : NULL;

    if (f != NULL && id == FIX_FIRST_FRAGMENT) {
        f->first = handler;
        return (fix_handler){on_first, f};
    }
    if (f != NULL && id == FIX_LATER_FRAGMENT) {
        f->later = handler;
        return (fix_handler){on_later, f};
    }
    return handler;
}

/* Messages to different peers may begin out of turn, so the latest number can also be the lower one.
 * A wrong yes is rare, and only puts the end off until that sender has gone. */
static bool may_own(const fix_roster *sender, uint64_t number)
{
    const uint64_t near = (uint64_t)1 << 44;
    uint64_t latest     = __atomic_load_n(&sender->latest_message, __ATOMIC_ACQUIRE);

    return latest - number < near || number - latest < near;
}

/* The receive ends within the last of these calls, and its callback must see cutting_off. */
static bool make_up_the_rest(fix_fifo *f, const partial *p)
{
    enum { FRAGMENT = 8192 };
    later_header *fragment = calloc(1, sizeof(*fragment) + FRAGMENT);

    if (fragment == NULL) {
        return false;
    }
    f->worker->cutting_off = true;
    for (uint64_t offset = p->arrived; offset < p->header.size; offset += FRAGMENT) {
        uint64_t rest = p->header.size - offset;

        *fragment = (later_header){p->header.number, offset};
        f->later.function(f->later.arg, fragment, sizeof(*fragment) + (rest < FRAGMENT ? rest : FRAGMENT), 0);
    }
    f->worker->cutting_off = false;
    free(fragment);
    return true;
}

/* Takes one step towards the end of a partial message, and reports whether it has come. One that
 * no receive has matched must wait, or a later receive would take the made-up bytes for good ones. */
static bool look_at(fix_fifo *f, partial *p, ucp_worker_h worker)
{
    ucp_tag_recv_info_t unmatched;

    if (p->moved) {
        p->moved = false;
        return false;
    }
    if (p->proofs < FIX_PROOFS) {
        p->proofs  = fix_roster_clears_all(f->roster, f->id, may_own, p->header.number) ? p->proofs + 1 : 0;
        p->claimed = fix_fifo_claimed(f);
        return false;
    }
    return fix_fifo_has_been_read(f, p->claimed) && ucp_tag_probe_nb(worker, p->header.tag, UINT64_MAX, 0, &unmatched) == NULL &&
           make_up_the_rest(f, p);
}

/* Reports whether it has ended a receive. That takes four looks, which should be milliseconds apart. */
bool fix_end_cut_off(fix_fifo *f, ucp_worker_h worker)
{
    bool ended = false;

    for (size_t i = f->worker->partial_messages; i-- > 0;) {
        if (look_at(f, &f->partials[i], worker)) {
            remove_partial(f, &f->partials[i]);
            ended = true;
        }
    }
    return ended;
}

bool fix_cutoff(void)
{
    in_force = fix_handlers();
    return in_force;
}
