/* Non-blocking calls. Each is a Run behind a generalized request, and whoever is free advances it: its own
 * Wait, any other waiting call, or a progress thread. None of this needs the GIL, but for operators written in
 * Python, whose runs have a thread of their own so that they cannot hold up the others. */
#include "core.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#define BURST 50000        /* ns of polling between naps while runs are pending */
#define WORTH_SPINNING 25000 /* ns; about what it takes to wake a thread */
#define SHORT_NAP 100000   /* ns */
#define LONG_NAP 1000000   /* ns; also how long a new run may lie before a cold thread sees it */
#define STALE 20000000     /* ns without movement, after which the thread naps long, or parks if it has no runs */

/* What the library's callbacks see. It belongs to the request and to the run, which end in either order. */
typedef struct {
    atomic_int owners;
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

typedef struct {
    pthread_t id;
    pthread_cond_t wake;
    bool started, parked;
} Thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Thread threads[2] = {{.wake = PTHREAD_COND_INITIALIZER}, {.wake = PTHREAD_COND_INITIALIZER}};
static Run *active, *finished;
static atomic_int pending, attending; /* unfinished runs; threads inside a Run's own wait */
static atomic_bool relied_on;         /* the last run was finished by a thread, so the next may need one too */
static bool stopping, reap_is_due;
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
    disown(outcome);
    pending--;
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

/* Gives each active run a turn, or just those of one thread. Stops early when one finishes. */
static Advance sweep(const Thread *thread)
{
    Advance best = STUCK;
    pthread_mutex_lock(&lock);
    for (Run *run = active; run; run = run->next) {
        if (run->claimed || (thread && thread != &threads[run->needs_gil]))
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

bool progress_help(void) { return pending && sweep(NULL) != STUCK; }

PyObject *progress_pending(PyObject *module, PyObject *unused) { return PyLong_FromLong(pending); }

static bool rest(Thread *thread, int64_t quiet)
{
    pthread_mutex_lock(&lock);
    if (!stopping && !pending && quiet > STALE) {
        thread->parked = true;
        pthread_cond_wait(&thread->wake, &lock);
        thread->parked = false;
    } else if (!stopping) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += pending && !attending && quiet < STALE ? SHORT_NAP : LONG_NAP;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&thread->wake, &lock, &until);
    }
    bool go_on = !stopping;
    pthread_mutex_unlock(&lock);
    return go_on;
}

static atomic_uint started_runs;

static void *thread_main(void *thread)
{
    int64_t last_news = now();
    unsigned seen = 0;
    do {
        /* A program that waits through our own Wait does the work itself, and wants the core. */
        for (int64_t until = now() + BURST; pending && !attending && now() < until;) {
            Advance result = sweep(thread);
            if (result != STUCK)
                until = (last_news = now()) + BURST;
            if (result == FINISHED)
                relied_on = true;
        }
        if (seen != started_runs) {
            seen = started_runs;
            last_news = now();
        }
    } while (rest(thread, now() - last_news));
    return NULL;
}

static void rouse(Thread *thread)
{
    pthread_mutex_lock(&lock);
    if (!thread->started && !stopping) {
        sigset_t all, old;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &old); /* signals are for the program's threads */
        thread->started = !pthread_create(&thread->id, NULL, thread_main, thread);
        pthread_sigmask(SIG_SETMASK, &old, NULL);
    }
    bool wake = thread->parked || relied_on;
    pthread_mutex_unlock(&lock);
    if (wake)
        pthread_cond_signal(&thread->wake);
}

/* For a program that waits in the library's own Waitall, waking a thread costs more than a small call does. */
static bool finish_soon(Run *run)
{
    int64_t until = relied_on && !mpi.crowded && pending == 1 ? now() + WORTH_SPINNING : 0;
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
    mpi.Grequest_start(query, disown, cancel, run->outcome, handle_in(request));
    run->request = library_handle(handle_in(request));
    pending++;
    started_runs++;
    pthread_mutex_lock(&lock);
    Run *earlier = run->program ? atomic_exchange(&run->x.channel->last[run->x.track], run) : NULL;
    if (earlier)
        earlier->successor = run;
    else
        activate(run); /* the list now owns our reference */
    pthread_mutex_unlock(&lock);
    if (!finish_soon(run))
        rouse(&threads[run->needs_gil]);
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
    attending++;
    while (!status && !atomic_load(&self->finished)) {
        waiter_release(&waiter);
        Advance result = attend(self);
        if (result == STUCK && (self->active || !progress_help()))
            status = waiter_pause(&waiter);
        else
            waiter.polls = 0;
    }
    attending--;
    relied_on = false;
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
    if (!progress_help() && mpi.crowded && !atomic_load(&self->finished))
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
    threads[0].started = threads[1].started = false;
    active = finished = NULL;
    pending = 0;
    stopping = true;
}

PyObject *progress_setup(PyObject *module, PyObject *args)
{
    if (!PyArg_ParseTuple(args, "OO", &request_class, &refuse))
        return NULL;
    Py_INCREF(args); /* kept for ever */
    pthread_atfork(NULL, NULL, forget_in_child);
    Py_RETURN_NONE;
}

PyObject *progress_stop(PyObject *module, PyObject *unused)
{
    Py_BEGIN_ALLOW_THREADS
    pthread_mutex_lock(&lock);
    stopping = true;
    pthread_mutex_unlock(&lock);
    for (Thread *thread = threads; thread < threads + 2; thread++)
        if (thread->started) {
            pthread_cond_signal(&thread->wake);
            pthread_join(thread->id, NULL);
            thread->started = false;
        }
    library_unbind();
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}
