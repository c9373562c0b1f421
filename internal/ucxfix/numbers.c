/* Each of two workers numbers its TCP connections to the other, and an endpoint answers over the
 * peer's connection of its own number. If there is none it opens one, which NAT does not let pass.
 *
 * UCX also opens a short connection to answer a keepalive that has crossed the close of its endpoint.
 * The peer takes no number for that, so the two counts would differ for good, and a worker behind
 * NAT would get no answer again. Here such a connection is numbered apart from the rest. */
#include "tcp.h"

/* The first byte of a wire-up message is its kind. */
enum { KEEPALIVE = 4 };

static __thread fix_guarded *answering;
static uint64_t (*next_number)(void *counts, const void *peer);

static uint64_t wrap_next_number(void *counts, const void *peer)
{
    const uint64_t apart = (uint64_t)1 << 62;

    if (answering == NULL) {
        return next_number(counts, peer);
    }
    return apart + answering->suffix.alias + answering->answers++; /* the alias keeps them from the peer's */
}

static ucs_status_t on_wire_up(void *guarded, void *data, size_t size, unsigned flags)
{
    fix_guarded *g = guarded;
    ucs_status_t status;

    answering = size > 0 && *(const uint8_t *)data == KEEPALIVE ? g : NULL;
    status    = g->wire_up.function(g->wire_up.arg, data, size, flags);
    answering = NULL;
    return status;
}

fix_handler fix_watch_keepalives(uct_iface_h iface, uint8_t id, fix_handler handler)
{
    fix_guarded *g = fix_guarded_of(iface);

    if (g == NULL || id != FIX_WIRE_UP) {
        return handler;
    }
    g->wire_up = handler;
    return (fix_handler){on_wire_up, g};
}

bool fix_numbers(void)
{
    static const fix_import imports[] = {{"ucs_conn_match_get_next_sn", wrap_next_number, &next_number}, {NULL, NULL}};

    return fix_handlers() && fix_rebind(imports);
}
