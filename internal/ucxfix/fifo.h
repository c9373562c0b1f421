/* The state of a worker's sysv transport, which fifo.c and cutoff.c share. */
#ifndef UCXRX_FIX_FIFO_H
#define UCXRX_FIX_FIFO_H

#include "fix.h"
#include "roster.h"

/* These are ids of UCX's handlers, one of which each message names. NOBODY is unused. */
enum { FIX_NOBODY = 0, FIX_WIRE_UP = 1, FIX_FIRST_FRAGMENT = 3, FIX_LATER_FRAGMENT = 4 };

typedef struct {
    uct_am_callback_t function;
    void *arg;
} fix_handler;

struct fix_fifo {
    uct_iface_ops_t real;
    fix_roster *roster;
    fix_worker *worker;
    int id;                      /* of the FIFO's segment */
    struct fix_control *control; /* attached a second time, since UCX does not say where it has it */
    char *slots;
    size_t slot_size, slot_count;
    uint64_t suspect; /* the oldest slot that was unpublished at the last look */
    unsigned proofs;  /* in a row, that its claimer is not writing */

    fix_handler first, later; /* UCX's own, for fragments */
    struct fix_partial *partials;
    size_t partial_room; /* their count is in the worker */
};

/* The kernel takes a dying process's segments away one by one, so at that moment a roster may
 * explain too much. Hence a proof counts only if the next look, milliseconds later, repeats it. */
enum { FIX_PROOFS = 2 };

/* fifo.c */
fix_fifo *fix_fifo_of(uct_iface_h iface);
uint64_t fix_fifo_claimed(const fix_fifo *fifo);
bool fix_fifo_has_been_read(const fix_fifo *fifo, uint64_t claimed);

/* cutoff.c */
typedef struct {
    uct_pack_callback_t pack;
    void *arg;
    fix_roster *roster;
} fix_packer;
size_t fix_pack_first_fragment(void *to, void *packer);

#endif
