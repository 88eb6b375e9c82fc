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
    int (*Pack)(const void *, int, Handle, void *, int, int *, Handle);
    int (*Unpack)(const void *, int, int *, void *, int, Handle, Handle);
    int (*Grequest_start)(int (*)(void *, Status *), int (*)(void *), int (*)(void *, int), void *, Handle *);
    int (*Grequest_complete)(Handle);
    /* MPICH's extension, with callbacks to poll and to wait; NULL in other families. */
    int (*Grequest_start_extended)(int (*)(void *, Status *), int (*)(void *), int (*)(void *, int),
                                   int (*)(void *, Status *), int (*)(int, void **, double, Status *), void *,
                                   Handle *);
    Handle byte, loopback; /* MPI_BYTE, and a private communicator of this process alone */
    size_t handle_size, handle_offset, status_size; /* the offset is within an object of mpi4py's */
    Status empty_status;
    Py_ssize_t message_limit;
    bool bound, crowded;
} Library;

extern Library mpi;

/* Items of a derived datatype, and the packed bytes that stand for them. */
typedef struct {
    char *packed, *spread;
    int packed_count, count;
    Handle packed_type, type;
    bool is_result;
    int block;
    PyObject *keeper; /* of `type` */
} Packing;

static inline Handle *handle_in(PyObject *object) { return (Handle *)((char *)object + mpi.handle_offset); }

PyObject *library_bind(PyObject *module, PyObject *args);
void library_unbind(void);
void library_drive(void);
int library_pack(const Packing *packing);
int library_unpack(const Packing *packing);
Handle library_handle(const Handle *stored);
PyObject *library_raise(int error);

/* ompio.c */

PyObject *ompio_learn(PyObject *module, PyObject *args);
void ompio_keep_out(void);
void ompio_restore(void);

/* kernels.c */

#define OPERATORS 12
const mpicoll_kernel *kernels_for(const char *element); /* one for each of engine.operators.PREDEFINED */

/* types.c */

typedef struct {
    PyObject *datatype, *dtype;
    Py_ssize_t size, extent;
    bool dense, padded;            /* a pair is reduced as a C structure, padding and all */
    const mpicoll_kernel *kernels; /* NULL for a derived one */
    Handle handle;
    PyObject *twin; /* of a derived one: our own duplicate, which the program cannot free under us */
} Type;

const Type *type_of(PyObject *datatype, bool reduces); /* valid until the next call; NULL if we know none */
const Type *type_by_code(char code);
PyObject *types_learn(PyObject *module, PyObject *args);
PyObject *types_forget(PyObject *module, PyObject *unused);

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

/* call.c and staging.c */

typedef struct {
    Packing *items;
    Py_ssize_t count;
    void *scratch;
} Packings;

typedef struct {
    PyObject_HEAD
    int rank, size, remote_size, as_root, indegree, outdegree;
    char fast, traced;
    PyObject *chains;
    Channel *channel;
} Table;

typedef struct {
    mpicoll_call public;
    int slot;
    bool laid_out, prepared; /* by the compiled reader; as plain bytes */
    bool unpack_due;         /* the module that has the call is writing to our packed result... */
    bool result_lent;        /* ...or to Python's */
    Table *table;
    PyObject *comm, *chain;
    Py_ssize_t position; /* of the chain's entry that has the call */
    PyObject *args[4];
    PyObject *op, *datatype, *dtype, *served_by, *algorithm;
    PyObject *parsed;   /* engine.arguments.Arguments, made on demand */
    PyObject *operator; /* reduces where there is no kernel */
    Py_buffer held[2];
    Py_ssize_t *vectors[2]; /* sizes and offsets of the input and the result */
    Packings packings;
} Call;

extern PyTypeObject TableType, CallType;

PyObject *call_dispatch(Call *call);
PyObject *call_hand_down(mpicoll_call *call);
int call_prepare(mpicoll_call *call);
void call_reduce(mpicoll_call *call, const void *left, const void *right, void *out, size_t nbytes);
void call_name_algorithm(mpicoll_call *call, PyObject *name);
Py_ssize_t *call_vectors(Call *call, mpicoll_buffer *buffer, Py_ssize_t blocks);
bool call_needs_packing(Call *call, mpicoll_buffer *buffer, int block, char *address, Py_ssize_t count,
                        const Type *type);
bool packings_read(Packings *list, PyObject *copies);
int packings_unpack(const Packings *list);
void packings_free(Packings *list);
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

PyObject *scheduled_serve(PyObject *slot, Call *call);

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

/* runs.c and threads.c */

typedef struct {
    atomic_int pending, attending; /* unfinished runs; threads inside a run's own wait */
    atomic_bool rely_on_threads;   /* the last run was finished by a thread, so the next may need one too */
} Runs;

typedef enum { WITHOUT_GIL = 1, WITH_GIL = 2 } Which;

extern Runs runs;
extern PyTypeObject RunType;

PyObject *run_start(Program *program, Call *call);
PyObject *run_join(PyObject *module, PyObject *args);
PyObject *runs_setup(PyObject *module, PyObject *args);
PyObject *runs_pending(PyObject *module, PyObject *unused);
Advance runs_sweep(Which which);
bool runs_help(void);
void threads_rouse(bool needs_gil);
void threads_forget(void);
PyObject *threads_stop(PyObject *module, PyObject *unused);

#endif
