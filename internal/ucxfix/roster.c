/* A FIFO does not record who has claimed a slot. But only a process that has attached the
 * FIFO's segment can write there, and the kernel counts those attachments. So every sender
 * puts its name on the receiver's roster, and marks on its own when it is inside a write.
 *
 * If the living senders on a roster explain all attachments, then the receiver can look at everybody
 * who might still write. A sender that is on no roster, such as a C program, leaves an attachment
 * unexplained. That prevents any proof, which is safe. */
#include "roster.h"

#include <errno.h>
#include <stddef.h>
#include <sys/random.h>
#include <sys/shm.h>

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define REPLACE(place, old, new) __sync_bool_compare_and_swap(&(place), old, new)

static int id_of(uint64_t name)
{
    return name >> 32;
}

/* Gives NULL if shared memory has run out. */
fix_roster *fix_roster_create(void)
{
    uint32_t random;
    fix_roster *roster;
    int id;

    if (getrandom(&random, sizeof(random), 0) != sizeof(random) || (id = shmget(IPC_PRIVATE, sizeof(*roster), 0600)) < 0) {
        return NULL;
    }
    roster = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL); /* this takes effect once nobody has it attached */
    if (roster == (void *)-1) {
        return NULL;
    }
    roster->name = (uint64_t)id << 32 | random | 1;
    return roster;
}

void fix_roster_destroy(fix_roster *roster)
{
    shmdt(roster);
}

/* Attaches another worker's roster. Gives NULL if that worker has gone, or without memory. */
static fix_roster *visit(uint64_t name)
{
    struct shmid_ds segment;
    fix_roster *roster;

    if (shmctl(id_of(name), IPC_STAT, &segment) != 0 || segment.shm_segsz != sizeof(*roster) ||
        (roster = shmat(id_of(name), NULL, 0)) == (void *)-1) {
        return NULL;
    }
    if (roster->name != name) {
        shmdt(roster);
        return NULL;
    }
    return roster;
}

bool fix_roster_has_gone(uint64_t name)
{
    struct shmid_ds segment;

    return shmctl(id_of(name), IPC_STAT, &segment) != 0 && (errno == EINVAL || errno == EIDRM);
}

/* Only the sender adds its name, so the name stands there once at most. */
static void add_sender(fix_roster *receiver, uint64_t name)
{
    for (uint32_t i = 0; i < LOAD(receiver->senders_used); i++) {
        if (LOAD(receiver->senders[i]) == name) {
            return;
        }
    }
    for (uint32_t i = 0; i < FIX_ROSTER_SIZE; i++) {
        uint64_t before = LOAD(receiver->senders[i]);

        REPLACE(receiver->senders_used, i, i + 1);
        if ((before == 0 || fix_roster_has_gone(before)) && REPLACE(receiver->senders[i], before, name)) {
            return;
        }
    }
}

/* Comes after an endpoint has attached a FIFO, and before its first write. */
void fix_roster_attached(fix_roster *roster, const void *endpoint, uint64_t receiver)
{
    fix_roster *theirs = visit(receiver);

    if (theirs == NULL) {
        return;
    }
    __atomic_add_fetch(&theirs->arrivals, 1, __ATOMIC_SEQ_CST);
    add_sender(theirs, roster->name);
    shmdt(theirs);
    for (uint32_t i = 0; i < FIX_ROSTER_SIZE; i++) {
        REPLACE(roster->attachments_used, i, i + 1);
        if (REPLACE(roster->attachments[i].endpoint, 0, (uintptr_t)endpoint)) {
            STORE(roster->attachments[i].receiver, receiver);
            return;
        }
    }
}

/* Comes before an endpoint detaches. It needs no memory, so it cannot fail. */
void fix_roster_detaching(fix_roster *roster, const void *endpoint)
{
    for (uint32_t i = 0; i < LOAD(roster->attachments_used); i++) {
        if (LOAD(roster->attachments[i].endpoint) == (uintptr_t)endpoint) {
            STORE(roster->attachments[i].receiver, 0);
            STORE(roster->attachments[i].endpoint, 0);
            return;
        }
    }
}

static unsigned count_attachments(const fix_roster *sender, uint64_t receiver)
{
    unsigned count = 0;

    for (uint32_t i = 0; i < LOAD(sender->attachments_used); i++) {
        count += LOAD(sender->attachments[i].receiver) == receiver;
    }
    return count;
}

/* Reports whether it has seen every sender that has the FIFO attached, and suspects none of them.
 * With no arrival meanwhile, each attachment that is explained is one that the kernel has counted. */
bool fix_roster_clears_all(const fix_roster *roster, int fifo_id, fix_suspicion *suspect, uint64_t arg)
{
    uint32_t arrivals  = LOAD(roster->arrivals);
    unsigned explained = 2; /* the receiver's own: UCX's, and that of fifo.c */
    struct shmid_ds fifo;

    if (shmctl(fifo_id, IPC_STAT, &fifo) != 0) {
        return false;
    }
    for (uint32_t i = 0; i < LOAD(roster->senders_used); i++) {
        fix_roster *sender = visit(LOAD(roster->senders[i]));

        if (sender != NULL) {
            explained += suspect(sender, arg) ? 0 : count_attachments(sender, roster->name);
            shmdt(sender);
        }
    }
    return explained == fifo.shm_nattch && LOAD(roster->arrivals) == arrivals;
}
