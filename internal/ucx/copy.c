/* Copies into a peer's shared memory. Between cores that share no cache, each
 * plain store first fetches its line from the reader, and streaming stores, which
 * do not, are two to four times as fast. Between cores that share one they are
 * half as fast. Threads move, so both kinds are timed now and then. */
#include "ucx.h"

#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>

enum {
    LINE        = 64,
    LEAST       = 4096, /* bytes worth timing, or streaming */
    SAMPLE_EACH = 64,   /* copies, for each kind */
    READER_NS   = 512,  /* the reader's price for LEAST streamed bytes: it finds them in RAM */
};

static void stream(char *to, const char *from, size_t n)
{
    size_t at = -(uintptr_t)to % LINE;

    memcpy(to, from, at);
    for (size_t end = n - (n - at) % LINE; at < end; at += sizeof(__m128i)) {
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    }
    memcpy(to + at, from + at, n - at);
    _mm_sfence(); /* UCX's own fence does not order streaming stores */
}

static void copy(int streaming, char *to, const char *from, size_t n)
{
    if (streaming) {
        stream(to, from, n);
    } else {
        memcpy(to, from, n);
    }
}

void rx_copy(rx_copier *c, char *to, const char *from, size_t n)
{
    unsigned turn;
    int64_t start, cost, most;

    if (n < LEAST || c == NULL) {
        memcpy(to, from, n);
    } else if ((turn = c->copies++ % SAMPLE_EACH) > 1) {
        copy(c->cost[1] + READER_NS < c->cost[0], to, from, n);
    } else {
        start = rx_now_ns();
        copy(turn, to, from, n);
        cost = (rx_now_ns() - start) * LEAST / (int64_t)n;
        most = 2 * c->cost[turn] + 256; /* a page fault or a preemption must not count for much */
        c->cost[turn] = (c->cost[turn] + (cost < most ? cost : most)) / 2;
    }
}
#else
void rx_copy(rx_copier *c, char *to, const char *from, size_t n)
{
    memcpy(to, from, n);
}
#endif
