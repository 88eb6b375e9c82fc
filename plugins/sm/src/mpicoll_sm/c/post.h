/* Posting to this rank's lane, and reading the posts of others.
 *
 * A call is a series of numbered steps. In a step a rank makes at most one post, which any rank may read until
 * it declares that step done. Ranks may need different numbers of steps for a call, so each call starts at the
 * next multiple of LEAP. Nothing here needs the GIL, and a fault leaves by `fail`. */
#ifndef SM_POST_H
#define SM_POST_H

#include "copy.h"
#include "lane.h"

#include <setjmp.h>

#define LEAP ((UINT64_C(1) << 24) + 9) /* odd, so that calls of one step go round all the cells */

typedef enum { PATH_FLAT, PATH_TREE, PATH_CHAIN, PATH_SHARES, PATH_SLOTS, PATH_SINGLE_COPY, PATHS } sm_path;

typedef enum { FAULT_NONE, FAULT_RAISED, FAULT_NO_MEMORY, FAULT_MISMATCH, FAULT_COPY, FAULT_TRUNCATED } sm_fault;

typedef struct {
    const sm_lane *lane;
    int pid;
    /* Within one call: */
    size_t received;
    bool more; /* pieces are still to come */
    bool lent; /* it writes to this rank's buffer */
    uint64_t input, result;
} sm_peer;

/* This rank's end of one communicator. */
typedef struct {
    int rank, size, degree;
    bool single_copy;
    sm_peer *peers;
    sm_lane *lane;
    sm_lease *lease;

    uint64_t first_step, step;
    uint64_t horizon;           /* every rank has done this step */
    uint64_t slot_steps[SLOTS]; /* the last step that used each slot */
    size_t slot, slot_used, cell_used;
    sm_trial trial;
    int last_heard;

    mpicoll_call *call;
    uint32_t mark;
    mpicoll_waiter waiter;
    sm_fault fault;
    int culprit, error_number;
    jmp_buf escape;
} sm_port;

extern const mpicoll_api *api;

_Noreturn void fail(sm_port *port, sm_fault fault, int culprit);
uint64_t await_done(sm_port *port, int peer, uint64_t step);
void advance_horizon(sm_port *port, uint64_t step);
void pull(sm_port *port, int peer, uint64_t remote, char *local, size_t nbytes);
void push(sm_port *port, int peer, uint64_t remote, const char *local, size_t nbytes);

static inline size_t round_up(size_t nbytes, size_t multiple) { return (nbytes + multiple - 1) / multiple * multiple; }

/* The rank `distance` places on. Ranks that start at different peers do not crowd one. */
static inline int rank_after(const sm_port *port, int distance)
{
    int peer = port->rank + distance;
    return peer < port->size ? peer : peer - port->size;
}

/* The index of `rank` among the ranks other than `owner`. */
static inline int among_others(int rank, int owner) { return rank - (rank > owner); }

static inline void pause_or_fail(sm_port *port)
{
    if (api->pause(&port->waiter) < 0)
        fail(port, FAULT_RAISED, port->rank);
}

/* Other threads may run during long work. */
static inline void expect_work(sm_port *port, size_t nbytes)
{
    if (nbytes >= 256 << 10)
        api->release(&port->waiter);
}

static inline void reuse(sm_port *port, uint64_t last_step)
{
    if (last_step > port->horizon)
        advance_horizon(port, last_step);
}

/* Room in this step's post: in its cell if that has any, else in a slot. A post claims about SLOT_BYTES in all,
 * at most, so that it never waits for a slot of its own. */
static inline char *claim(sm_port *port, size_t nbytes)
{
    sm_cell *cell = &port->lane->cells[port->step % CELLS];
    reuse(port, port->lease->cell_steps[port->step % CELLS]);
    if (port->cell_used + nbytes <= sizeof cell->data) {
        char *room = cell->data + port->cell_used;
        port->cell_used += round_up(nbytes, 16);
        return room;
    }
    if (port->slot_used + nbytes > SLOT_BYTES) {
        port->slot = (port->slot + 1) % SLOTS;
        port->slot_used = 0;
        reuse(port, port->slot_steps[port->slot]);
    }
    char *room = port->lane->slots[port->slot] + port->slot_used;
    port->slot_used += round_up(nbytes, LINE);
    port->slot_steps[port->slot] = port->step;
    return room;
}

/* Readers get `post`, which is claimed memory. */
static inline void publish(sm_port *port, const void *post)
{
    sm_cell *cell = &port->lane->cells[port->step % CELLS];
    cell->offset = (const char *)post - (const char *)port->lane;
    cell->mark = port->mark;
    atomic_store_explicit(&cell->step, port->step, memory_order_release);
    port->lease->cell_steps[port->step % CELLS] = port->step;
    port->cell_used = 0;
}

/* Copies into claimed memory. */
static inline void fill(sm_port *port, char *to, const char *from, size_t nbytes)
{
    if (nbytes >= 4096)
        copy_for_reader(&port->trial, to, from, nbytes);
    else
        copy_bytes(to, from, nbytes);
}

static inline void post_copy(sm_port *port, const void *data, size_t nbytes)
{
    char *post = claim(port, nbytes);
    fill(port, post, data, nbytes);
    publish(port, post);
}

static inline const void *await_post(sm_port *port, int peer)
{
    const sm_lane *lane = port->peers[peer].lane;
    const sm_cell *cell = &lane->cells[port->step % CELLS];
    while (atomic_load_explicit(&cell->step, memory_order_acquire) != port->step)
        pause_or_fail(port);
    port->waiter.polls = 0;
    port->last_heard = peer;
    if (cell->mark != port->mark)
        fail(port, FAULT_MISMATCH, peer);
    return (const char *)lane + cell->offset;
}

static inline void next_step(sm_port *port)
{
    atomic_store_explicit(&port->lane->done, port->step++, memory_order_release);
}

static inline void next_call(sm_port *port)
{
    uint64_t last = port->first_step;
    port->step = port->first_step += LEAP;
    atomic_store_explicit(&port->lane->done, port->step - 1, memory_order_release);
    /* Calls repeat, so fetch the likely cell of the next one while the program is busy. */
    if (port->lease->cell_steps[last % CELLS] == last)
        prefetch_to_write(&port->lane->cells[port->step % CELLS]);
    else
        __builtin_prefetch(&port->peers[port->last_heard].lane->cells[port->step % CELLS]);
}

#endif
