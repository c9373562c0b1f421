/* A datatype that copies between an op's spans and UCX's segments. UCX never
 * learns the addresses, so it cannot register them, and they can be changed or
 * taken away while the op is in flight. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>

static void *start_pack(void *context, const void *spans, size_t count)
{
    return (void *)spans;
}

static void *start_unpack(void *context, void *spans, size_t count)
{
    return spans;
}

static size_t packed_size(void *spans)
{
    return ((rx_spans *)spans)->size;
}

/* Gives the memory that holds a message's bytes from offset on, up to most of them.
 * Segments mostly come in order, so the search begins where the last one ended. */
static inline rx_span find(rx_spans *s, size_t offset, size_t most)
{
    size_t skip, rest;

    while (offset < s->start) {
        s->start -= s->list[--s->at].length;
    }
    while (offset - s->start >= s->list[s->at].length) {
        s->start += s->list[s->at++].length;
    }
    skip = offset - s->start;
    rest = s->list[s->at].length - skip;
    return (rx_span){s->list[s->at].address + skip, rest < most ? rest : most};
}

static size_t pack(void *spans, size_t offset, void *segment, size_t most)
{
    rx_spans *s = spans;
    size_t n    = s->size - offset < most ? s->size - offset : most;
    rx_span from;

    for (size_t done = 0; done < n && s->count != 0; done += from.length) {
        from = find(s, offset + done, n - done);
        rx_copy(s->copier, (char *)segment + done, (char *)from.address, from.length);
    }
    return n;
}

static ucs_status_t unpack(void *spans, size_t offset, const void *segment, size_t n)
{
    rx_spans *s = spans;
    rx_span to;

    if (offset > s->size || n > s->size - offset) {
        return UCS_ERR_MESSAGE_TRUNCATED;
    }
    for (size_t done = 0; done < n && s->count != 0; done += to.length) {
        to = find(s, offset + done, n - done);
        memcpy((char *)to.address, (const char *)segment + done, to.length);
    }
    return UCS_OK;
}

static void finish(void *spans)
{
}

ucs_status_t rx_spans_type_create(ucp_datatype_t *type)
{
    static const ucp_generic_dt_ops_t ops = {
        .start_pack = start_pack, .start_unpack = start_unpack, .packed_size = packed_size,
        .pack = pack, .unpack = unpack, .finish = finish};

    return ucp_dt_create_generic(&ops, NULL, type);
}

void rx_spans_free(rx_spans *s)
{
    free(s->many);
    s->many = NULL;
}

bool rx_spans_allocate(rx_spans *s, size_t count)
{
    rx_spans_free(s);
    s->many = malloc(count * sizeof(rx_span));
    return s->many != NULL;
}
