/* The state of a worker's sysv transport, which fifo.c shares with cutoff.c, pids.c and neighbors.c. */
#ifndef UCXRX_FIX_FIFO_H
#define UCXRX_FIX_FIFO_H

#include "fix.h"
#include "roster.h"

struct fix_fifo {
    uct_iface_ops_t real;
    fix_roster *roster;
    fix_worker *worker;
    uint64_t pids;               /* this process's namespace */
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

/* A worker writes this at the very end of its FIFO's segment, which UCX rounds up to whole pages. */
typedef struct {
    uint64_t format, roster;
    uint64_t pids, network; /* its namespaces */
} fix_sign;
#define FIX_OWN_PIDS    "/proc/self/ns/pid"
#define FIX_OWN_NETWORK "/proc/self/ns/net"

/* fifo.c */
bool fix_read_sign(int id, fix_sign *sign);
fix_fifo *fix_fifo_of(uct_iface_h iface);
uint64_t fix_fifo_claimed(const fix_fifo *fifo);
bool fix_fifo_has_been_read(const fix_fifo *fifo, uint64_t claimed);

/* pids.c */
ucs_status_t fix_create_in_other_pids(const fix_fifo *fifo, const uct_ep_params_t *params, uint64_t roster, uct_ep_h *ep);
void fix_forget_other_pids(uct_ep_h ep);
void fix_begin_life_check(uct_ep_h ep);
void fix_end_life_check(void);

/* neighbors.c */
uint64_t fix_namespace(const char *path);

/* cutoff.c */
typedef struct {
    uct_pack_callback_t pack;
    void *arg;
    fix_roster *roster;
} fix_packer;
size_t fix_pack_first_fragment(void *to, void *packer);

#endif
