/* Non-blocking calls. Each is a Run behind a generalized request, and whoever is free advances it: its own
 * Wait, any other waiting call, or a progress thread. None of this needs the GIL, but for operators in Python. */
#include "core.h"

#include <pthread.h>
#include <sched.h>

#define WORTH_SPINNING 25000 /* ns; about what it takes to wake a thread */

/* What the library's callbacks see. It belongs to the request and to the run, which end in either order. */
typedef struct {
    atomic_int owners;
    atomic_bool complete;
    int error;
} Outcome;

struct Run {
    PyObject_HEAD
    Execution x;            /* if it has a program */
    PyObject *program;
    PyObject *call;
    const Packings *unpacks; /* the call's, or else... */
    Packings own_unpacks;
    PyObject *others;       /* a tuple of requests that it waits for, if it has no program */
    Py_ssize_t others_done;
    Handle request;
    Outcome *outcome;
    bool needs_gil, active, claimed;
    atomic_bool finished;
    Run *next, *successor;  /* in the list of active or of finished runs; on the same track */
};

Runs runs;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Run *active, *finished;
static bool reap_is_due;
static PyObject *request_class, *refuse;

/* The generalized request's callbacks. */

static int query(void *outcome, Status *status)
{
    memcpy(status, &mpi.empty_status, mpi.status_size);
    return ((Outcome *)outcome)->error;
}

static int disown(void *outcome)
{
    if (atomic_fetch_sub(&((Outcome *)outcome)->owners, 1) == 1)
        free(outcome);
    return 0;
}

static int cancel(void *outcome, int complete) { return 0; }

static int poll_nothing(void *outcome, Status *status) { return 0; }

/* Waitall calls this, which also keeps MPICH from aborting on a list with a null request and an unfinished one
 * of ours. We cannot tell whether it holds the GIL, so this must not use a waiter. */
static int await_outcomes(int count, void **outcomes, double timeout, Status *status)
{
    int64_t last_news = now();
    runs.attending++;
    for (int i = 0; i < count; i++)
        while (!atomic_load(&((Outcome *)outcomes[i])->complete))
            if (runs_help())
                last_news = now();
            else if (mpi.crowded || now() - last_news > WORTH_SPINNING)
                sched_yield();
    runs.attending--;
    runs.rely_on_threads = false;
    return 0;
}

/* Lets go of the buffers of finished runs. With the GIL. */
static int reap(void *unused)
{
    pthread_mutex_lock(&lock);
    Run *run = finished;
    finished = NULL;
    reap_is_due = false;
    pthread_mutex_unlock(&lock);
    while (run) {
        Run *next = run->next;
        Py_CLEAR(run->call);
        Py_CLEAR(run->program);
        Py_CLEAR(run->others);
        packings_free(&run->own_unpacks);
        Py_DECREF(run);
        run = next;
    }
    return 0;
}

static void activate(Run *run)
{
    run->active = true;
    run->next = active;
    active = run;
}

static void finish(Run *run, bool attended)
{
    Outcome *outcome = run->outcome;
    Handle request = run->request;
    if (run->program) {
        outcome->error = run->x.error;
        execution_close(&run->x);
    }
    outcome->error = outcome->error ?: packings_unpack(run->unpacks);
    pthread_mutex_lock(&lock);
    Run **link = &active;
    while (*link != run)
        link = &(*link)->next;
    *link = run->next;
    if (run->successor)
        activate(run->successor);
    else if (run->program)
        atomic_store(&run->x.channel->last[run->x.track], NULL);
    run->active = false;
    run->next = finished;
    finished = run;
    bool ask_to_reap = !attended && !reap_is_due;
    reap_is_due |= ask_to_reap;
    atomic_store(&run->finished, true);
    pthread_mutex_unlock(&lock);
    if (ask_to_reap)
        Py_AddPendingCall(reap, NULL); /* before Waitall can return, since the program may then resize a buffer */
    mpi.Grequest_complete(request);
    atomic_store(&outcome->complete, true);
    disown(outcome);
    runs.pending--;
}

static Advance wait_for_others(Run *run)
{
    for (; run->others_done < PyTuple_GET_SIZE(run->others); run->others_done++) {
        Status status;
        int done = 0, error = mpi.Test(handle_in(PyTuple_GET_ITEM(run->others, run->others_done)), &done, &status);
        if (!done && !error)
            return STUCK;
        run->outcome->error = run->outcome->error ?: error;
    }
    return FINISHED;
}

static Advance advance(Run *run) { return run->program ? execution_advance(&run->x) : wait_for_others(run); }

/* Advances one run, if it is its turn and nobody else has it. */
static Advance attend(Run *run)
{
    pthread_mutex_lock(&lock);
    bool ours = run->active && !run->claimed;
    run->claimed |= ours;
    pthread_mutex_unlock(&lock);
    if (!ours)
        return STUCK;
    Advance result = advance(run);
    if (result == FINISHED) {
        finish(run, true);
    } else {
        pthread_mutex_lock(&lock);
        run->claimed = false;
        pthread_mutex_unlock(&lock);
    }
    return result;
}

/* Gives each active run a turn, of those asked for. Stops early when one finishes. */
Advance runs_sweep(Which which)
{
    Advance best = STUCK;
    pthread_mutex_lock(&lock);
    for (Run *run = active; run; run = run->next) {
        if (run->claimed || !(which & (run->needs_gil ? WITH_GIL : WITHOUT_GIL)))
            continue;
        run->claimed = true;
        pthread_mutex_unlock(&lock);
        Advance result = advance(run);
        if (result == FINISHED) {
            finish(run, false);
            return FINISHED;
        }
        best = MAX(best, result);
        pthread_mutex_lock(&lock);
        run->claimed = false;
    }
    pthread_mutex_unlock(&lock);
    return best;
}

bool runs_help(void) { return runs.pending && runs_sweep(WITH_GIL | WITHOUT_GIL) != STUCK; }

PyObject *runs_pending(PyObject *module, PyObject *unused) { return PyLong_FromLong(runs.pending); }

/* For a program that waits in the library's own Waitall, waking a thread costs more than a small call does. */
static bool finish_soon(Run *run)
{
    int64_t until = runs.rely_on_threads && !mpi.crowded && runs.pending == 1 ? now() + WORTH_SPINNING : 0;
    Advance result;
    do
        result = attend(run);
    while (result != FINISHED && until && now() < until);
    return result == FINISHED;
}

static PyObject *launch(Run *run)
{
    PyObject *request = PyObject_CallNoArgs(request_class);
    if (!request || PyObject_SetAttrString(request, "_run", (PyObject *)run) < 0 ||
        !(run->outcome = calloc(1, sizeof(Outcome)))) {
        Py_XDECREF(request);
        Py_DECREF(run);
        return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    }
    run->outcome->owners = 2;
    Py_BEGIN_ALLOW_THREADS
    if (mpi.Grequest_start_extended)
        mpi.Grequest_start_extended(query, disown, cancel, poll_nothing, await_outcomes, run->outcome,
                                    handle_in(request));
    else
        mpi.Grequest_start(query, disown, cancel, run->outcome, handle_in(request));
    run->request = library_handle(handle_in(request));
    runs.pending++;
    pthread_mutex_lock(&lock);
    Run *earlier = run->program ? atomic_exchange(&run->x.channel->last[run->x.track], run) : NULL;
    if (earlier)
        earlier->successor = run;
    else
        activate(run); /* the list now owns our reference */
    pthread_mutex_unlock(&lock);
    if (!finish_soon(run))
        threads_rouse(run->needs_gil);
    Py_END_ALLOW_THREADS
    if (finished)
        reap(NULL);
    return request;
}

PyObject *run_start(Program *program, Call *call)
{
    if (refuse != Py_None && program->slots)
        return PyObject_CallOneArg(refuse, (PyObject *)call);
    Run *run = (Run *)RunType.tp_alloc(&RunType, 0);
    if (!run || execution_open(&run->x, program, call) < 0) {
        Py_XDECREF(run);
        return NULL;
    }
    run->program = Py_NewRef(program);
    run->call = Py_NewRef(call);
    run->unpacks = &call->packings;
    run->needs_gil = call->operator && call->operator != Py_None && !call->public.kernel;
    return launch(run);
}

PyObject *run_join(PyObject *module, PyObject *args)
{
    PyObject *others, *call, *unpacks;
    if (!PyArg_ParseTuple(args, "O!OO!", &PyTuple_Type, &others, &call, &PyList_Type, &unpacks))
        return NULL;
    Run *run = (Run *)RunType.tp_alloc(&RunType, 0);
    if (!run || !packings_read(&run->own_unpacks, unpacks)) {
        Py_XDECREF(run);
        return NULL;
    }
    run->others = Py_NewRef(others);
    run->call = Py_NewRef(call);
    run->unpacks = &run->own_unpacks;
    return launch(run);
}

static PyObject *run_wait(Run *self, PyObject *unused)
{
    mpicoll_waiter waiter = {0};
    int status = 0;
    runs.attending++;
    while (!status && !atomic_load(&self->finished)) {
        waiter_release(&waiter);
        Advance result = attend(self);
        if (result == STUCK && (self->active || !runs_help()))
            status = waiter_pause(&waiter);
        else
            waiter.polls = 0;
    }
    runs.attending--;
    runs.rely_on_threads = false;
    waiter_resume(&waiter);
    if (status < 0)
        return NULL;
    if (finished)
        reap(NULL);
    Py_RETURN_NONE;
}

static PyObject *run_poll(Run *self, PyObject *unused)
{
    Py_BEGIN_ALLOW_THREADS
    if (!runs_help() && mpi.crowded && !atomic_load(&self->finished))
        sched_yield();
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

PyTypeObject RunType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mpicoll.engine._core.Run",
    .tp_basicsize = sizeof(Run),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = (PyMethodDef[]){
        {"wait", (PyCFunction)run_wait, METH_NOARGS},
        {"poll", (PyCFunction)run_poll, METH_NOARGS},
        {NULL},
    },
};

/* A child has none of our threads, and the lock may have been held when it was made. */
static void forget_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    active = finished = NULL;
    runs.pending = 0;
    threads_forget();
}

PyObject *runs_setup(PyObject *module, PyObject *args)
{
    if (!PyArg_ParseTuple(args, "OO", &request_class, &refuse))
        return NULL;
    Py_INCREF(args); /* kept for ever */
    pthread_atfork(NULL, NULL, forget_in_child);
    Py_RETURN_NONE;
}
