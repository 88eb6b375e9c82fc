/* What the files of the compiled core share. */
#ifndef MPICOLL_CORE_H
#define MPICOLL_CORE_H

#define PY_SSIZE_T_CLEAN
#include "mpicoll.h"

#include <stdatomic.h>
#include <structmember.h>

#define LANES 8  /* schedule.program.LANES */
#define TRACKS 4 /* engine.channel.TRACKS */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* library.c: the MPI library, known only by the addresses of its functions.
 * A handle is an int or a pointer. Either travels in one register, and fits in a word that MPI writes to. */

typedef uintptr_t Handle;
typedef struct { uint64_t opaque[16]; } Status;

typedef struct {
    int (*Isend)(const void *, int, Handle, int, int, Handle, Handle *);
    int (*Issend)(const void *, int, Handle, int, int, Handle, Handle *);
    int (*Irecv)(void *, int, Handle, int, int, Handle, Handle *);
    int (*Test)(Handle *, int *, Status *);
    int (*Iprobe)(int, int, Handle, int *, Status *);
    int (*Grequest_start)(int (*)(void *, Status *), int (*)(void *), int (*)(void *, int), void *, Handle *);
    int (*Grequest_complete)(Handle);
    Handle byte, loopback; /* MPI_BYTE, and a private communicator of this process alone */
    size_t handle_size, status_size;
    Status empty_status;
    Py_ssize_t message_limit;
    bool bound, crowded;
} Library;

extern Library mpi;

/* Typed data moving within this process: from packed bytes into a derived datatype. */
typedef struct {
    char *source, *target;
    int source_count, target_count;
    Handle source_type, target_type;
} Unpack;

PyObject *library_bind(PyObject *module, PyObject *args);
int library_unpack(const Unpack *unpack);
Handle library_handle(const Handle *stored);
PyObject *library_raise(int error);

/* kernels.c */

#define OPERATORS 12
const mpicoll_kernel *kernels_for(const char *element); /* one for each of engine.operators.PREDEFINED */

/* scratch.c */

void *take_scratch(size_t nbytes);
void give_scratch(void *memory);

/* waiting.c */

int64_t now(void);
void nap(int64_t nanoseconds);
int waiter_pause(mpicoll_waiter *waiter);
void waiter_release(mpicoll_waiter *waiter);
void waiter_resume(mpicoll_waiter *waiter);

/* channel.c: one communicator's ranks and tags on a private communicator. */

typedef struct Run Run;

typedef struct {
    PyObject_HEAD
    Handle wire;
    int tag;
    Py_buffer ranks, tags; /* of each peer, as ints */
    uint8_t *sent;         /* messages to each peer, modulo 256 */
    unsigned calls;
    _Atomic(Run *) last[TRACKS]; /* the newest unfinished run on each track */
} Channel;

extern PyTypeObject ChannelType;

/* call.c */

typedef struct {
    PyObject_HEAD
    int rank, size, indegree, outdegree;
    char fast, traced;
    PyObject *chains;
    Channel *channel;
} Table;

typedef struct {
    mpicoll_call public;
    int slot;
    bool prepared;
    Table *table;
    PyObject *comm, *chain;
    Py_ssize_t position; /* of the chain's entry that has the call */
    PyObject *args[4];
    PyObject *op, *datatype, *dtype, *served_by, *algorithm;
    PyObject *parsed;   /* engine.arguments.Arguments, made on demand */
    PyObject *operator; /* reduces where there is no kernel */
    Py_buffer held[2];
    Py_ssize_t *vectors[2]; /* sizes and offsets of the input and the result */
    Unpack *unpacks;
    Py_ssize_t unpack_count;
} Call;

extern PyTypeObject TableType, CallType;

PyObject *call_dispatch(Call *call);
PyObject *call_hand_down(mpicoll_call *call);
int call_prepare(mpicoll_call *call);
void call_reduce(mpicoll_call *call, const void *left, const void *right, void *out, size_t nbytes);
void call_name_algorithm(mpicoll_call *call, PyObject *name);
Py_ssize_t *call_vectors(Call *call, mpicoll_buffer *buffer, Py_ssize_t blocks);
Call *only_call(PyObject *const *args, size_t nargsf, PyObject *keywords);

/* arguments.c and method.c */

typedef struct {
    int rooted, reduces, splits_input, splits_result, displaced, neighborhood;
} Form;

extern PyTypeObject MethodType;

bool read_arguments(Call *call, const Form *form);
PyObject *arguments_learn(PyObject *module, PyObject *args);

/* scheduled.c */

extern PyTypeObject ScheduledType;

/* program.c and executor.c. schedule/program.py says what the instructions mean. */

typedef struct { int64_t buffer, lo, hi; } Span;
typedef struct { int64_t opcode, slot, peer, skip, limit, flags, first_span, span_count; } Step;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *code; /* bytes: the steps, the scratch areas, then the steps' spans */
    const Step *steps;
    const Span *areas, *spans;
    Py_ssize_t step_count, area_count, slots, lanes;
} Program;

extern PyTypeObject ProgramType;

typedef struct Transfer Transfer;

typedef struct {
    const Step *step, *end;
    Py_ssize_t skip, limit; /* the bytes of each operand that this lane is working on */
    Transfer *transfers;
    int tag; /* above each receiver's first */
} Lane;

typedef struct {
    const Program *program;
    Call *call;
    Channel *channel;
    int track, error;
    Lane main, lanes[LANES];
    Py_ssize_t lane_count, longest; /* of the pipeline that is running */
    Py_ssize_t *starts[2];          /* of the blocks of the input and the result, laid end to end */
    char **areas;                   /* where position 0 of each scratch area would be */
    void *books, *scratch;
} Execution;

typedef enum { STUCK, MOVED, FINISHED } Advance;

int execution_open(Execution *x, const Program *program, Call *call);
Advance execution_advance(Execution *x);
void execution_close(Execution *x);

/* progress.c */

extern PyTypeObject RunType;

PyObject *run_start(Program *program, Call *call);
PyObject *run_join(PyObject *module, PyObject *args);
PyObject *progress_setup(PyObject *module, PyObject *args);
PyObject *progress_stop(PyObject *module, PyObject *unused);
bool progress_help(void);

#endif
