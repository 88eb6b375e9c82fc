/* The shared memory. A lane is one rank's outbox for one communicator: only its owner writes to it, and the
 * others map it read-only. Two release stores order everything: a cell's `step` hands a post to its readers,
 * and their `done` hands the space back. */
#ifndef SM_LANE_H
#define SM_LANE_H

#include "mpicoll.h"

#include <stdatomic.h>

enum {
    LINE = 64,
    APART = 128, /* some processors have lines of this size, and others fetch them in pairs */
    CELLS = 64,
    SLOTS = 8,
    SLOT_BYTES = 64 << 10,
    PIECE_BYTES = SLOT_BYTES / 2, /* small enough that a reader starts on one while the next is written */
    SCRATCH_BYTES = 128 << 10,
    MAX_RANKS = 1024, /* a post has room for a line for each */
};

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "flags between processes must not hide a lock");

/* Announces one post. Small data travels in the flag's own cache line. */
typedef struct {
    _Alignas(APART) _Atomic uint64_t step;
    uint32_t offset; /* of the post, in the lane */
    uint32_t mark;   /* of the call that made it: tells ranks that are not in the same call */
    char data[APART - 16];
} sm_cell;

typedef struct {
    _Alignas(APART) _Atomic uint64_t done;     /* the owner needs nothing more from this step or earlier ones */
    _Alignas(APART) _Atomic uint64_t releases; /* how many communicators have let go of this lane */
    sm_cell cells[CELLS];
    _Alignas(4096) char slots[SLOTS][SLOT_BYTES];
} sm_lane;

/* One process's file. It grows by a lane at a time. */
typedef struct {
    uint64_t nonce;
    sm_lane lanes[];
} sm_file;

/* A ticket names one use of a lane: its `releases` so far, then its index. */
enum { INDEX_BITS = 16, NO_TICKET = -1 };

static inline int ticket_index(int64_t ticket) { return ticket & ((1 << INDEX_BITS) - 1); }

/* The tickets of a communicator's ranks are kept in a bytearray. */
static inline int64_t ticket_of(PyObject *tickets, Py_ssize_t rank)
{
    return ((const int64_t *)PyByteArray_AS_STRING(tickets))[rank];
}

typedef struct {
    _Alignas(4096) char partial[SCRATCH_BYTES]; /* of a fold */
    char operand[SCRATCH_BYTES];
    char detour[SCRATCH_BYTES + 4096];
} sm_scratch;

/* What the owner of a lane keeps to itself. */
typedef struct {
    bool taken;
    sm_scratch *scratch;
    uint64_t cell_steps[CELLS]; /* the last step that used each cell */
    PyObject *readers;          /* the segments of its last communicator, which may be reading it still... */
    PyObject *tickets;          /* ...and their tickets */
} sm_lease;

/* A mapping of a process's file. This process's own has the pool of lanes too. */
typedef struct {
    PyObject_HEAD
    sm_file *file;
    int fd; /* -1 in a peer's */
    int capacity, grown;
    sm_lease *leases;
    PyObject *weak_references;
} sm_segment;

extern PyTypeObject sm_segment_type;
extern bool sm_forked; /* in a child, which has none of the mappings */

static inline sm_segment *segment_of(PyObject *segments, Py_ssize_t rank)
{
    return (sm_segment *)PyTuple_GET_ITEM(segments, rank);
}

/* These need the GIL, which is the pool's lock. None of them waits. */
int64_t take_lane(sm_segment *own);
void return_unused_lane(sm_segment *own, int64_t ticket);
void release_lane(PyObject *segments, int rank, PyObject *tickets);

#endif
