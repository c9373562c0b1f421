/* Who can still write to a FIFO: the proof that fifo.c and cutoff.c need. */
#ifndef UCXRX_FIX_ROSTER_H
#define UCXRX_FIX_ROSTER_H

#include <stdbool.h>
#include <stdint.h>

enum { FIX_ROSTER_SIZE = 4096 };

/* An endpoint of a worker, and the FIFO that it has attached. */
typedef struct {
    uintptr_t endpoint; /* 0 in an entry that is free */
    uint64_t receiver;  /* the name of the FIFO's worker */
} fix_attachment;

/* Each worker has a roster, in a System V segment that the kernel removes when the worker's
 * process ends. Other processes use it, so a change of its layout needs a new FIX_ROSTER_FORMAT. */
#define FIX_ROSTER_FORMAT 0x32726574736f72 /* "roster2" */
typedef struct {
    /* The worker is inside a write, to any FIFO, while either mark is not 0. */
    uint32_t writing, wiring;
    uint64_t latest_message; /* the number of the last that it has begun to send in fragments */
    uint64_t name;           /* the segment's id, and a random half that tells it from a later one with that id */

    uint32_t arrivals;                       /* rises when another worker's endpoint attaches this one's FIFO */
    uint32_t senders_used, attachments_used; /* the lists are free from here on */
    uint64_t senders[FIX_ROSTER_SIZE];       /* the names of those workers; some may have gone */
    fix_attachment attachments[FIX_ROSTER_SIZE];
} fix_roster;

fix_roster *fix_roster_create(void);
void fix_roster_destroy(fix_roster *roster);
bool fix_roster_has_gone(uint64_t name);
void fix_roster_attached(fix_roster *roster, const void *endpoint, uint64_t receiver);
void fix_roster_detaching(fix_roster *roster, const void *endpoint);
typedef bool fix_suspicion(const fix_roster *sender, uint64_t arg);
bool fix_roster_clears_all(const fix_roster *roster, int fifo_id, fix_suspicion *suspect, uint64_t arg);

#endif
