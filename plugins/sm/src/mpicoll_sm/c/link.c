/* The extension module, and Link: the slots of one communicator. */
#define PY_SSIZE_T_CLEAN
#include "collectives.h"

#include <pthread.h>

enum { RETRY_CALLS = 64 }; /* how many calls are handed down before the ranks look for lanes again */

const mpicoll_api *api;

static PyObject *path_names[PATHS];

typedef struct {
    PyObject_VAR_HEAD
    PyObject *segments, *pids; /* by rank; NULL while closed */
    PyObject *below;           /* the communicator as the modules below sm serve it */
    PyObject *tickets;         /* NULL without a lane */
    int retry_in;
    bool busy; /* in a call, or left by one that broke off */
    sm_port port;
    sm_peer peers[];
} sm_link;

static void leave_lane(sm_link *self)
{
    if (self->tickets && !sm_forked)
        release_lane(self->segments, self->port.rank, self->tickets);
    Py_CLEAR(self->tickets);
}

static void enter_lanes(sm_link *self)
{
    sm_port *port = &self->port;
    for (int rank = 0; rank < port->size; rank++)
        port->peers[rank] = (sm_peer){
            .lane = &segment_of(self->segments, rank)->file->lanes[ticket_index(ticket_of(self->tickets, rank))],
            .pid = port->single_copy ? PyLong_AsLong(PyTuple_GET_ITEM(self->pids, rank)) : 0,
        };
    port->lane = (sm_lane *)port->peers[port->rank].lane;
    port->lease = &segment_of(self->segments, port->rank)->leases[ticket_index(ticket_of(self->tickets, port->rank))];
    port->step = port->first_step = LEAP;
    port->horizon = port->slot = port->slot_used = port->cell_used = 0;
    memset(port->slot_steps, 0, sizeof port->slot_steps);
    atomic_thread_fence(memory_order_acquire);
}

/* Collective. Either every rank gets a lane or none keeps one. */
static int find_lanes(sm_link *self)
{
    sm_segment *own = segment_of(self->segments, self->port.rank);
    PyObject *tickets = PyByteArray_FromStringAndSize(NULL, self->port.size * sizeof(int64_t));
    if (!tickets)
        return -1;
    int64_t ticket = take_lane(own);
    PyObject *none = PyObject_CallMethod(self->below, "Allgather", "y#O", &ticket, (Py_ssize_t)sizeof ticket, tickets);
    if (!none) {
        Py_DECREF(tickets);
        return -1; /* the lane stays taken, since others may have its ticket */
    }
    Py_DECREF(none);
    for (int rank = 0; rank < self->port.size; rank++)
        if (ticket_of(tickets, rank) == NO_TICKET) {
            Py_DECREF(tickets);
            return_unused_lane(own, ticket);
            self->retry_in = RETRY_CALLS;
            return 0;
        }
    self->tickets = tickets;
    enter_lanes(self);
    return 0;
}

static PyObject *raise_fault(const sm_port *port)
{
    static const char *raisers[] = {
        [FAULT_MISMATCH] = "mismatch", [FAULT_COPY] = "copy_failed", [FAULT_TRUNCATED] = "truncated"};
    if (port->fault == FAULT_RAISED)
        return NULL;
    if (port->fault == FAULT_NO_MEMORY)
        return PyErr_NoMemory();
    PyObject *faults = PyImport_ImportModule("mpicoll_sm.faults");
    if (faults) {
        Py_XDECREF(PyObject_CallMethod(faults, raisers[port->fault], "Oii", port->call, port->culprit,
                                       port->error_number));
        Py_DECREF(faults);
    }
    return NULL;
}

static sm_path dispatch(sm_port *port)
{
    const mpicoll_call *call = port->call;
    port->mark = call->collective + MPICOLL_COLLECTIVES * (uint32_t)call->root;
    uint32_t size_mark = (uint32_t)(call->nbytes * 0x9E3779B1u + call->unit * 0x85EBCA6Bu);
    switch (call->collective) {
    case MPICOLL_BARRIER:
        return serve_barrier(port);
    case MPICOLL_ALLREDUCE:
    case MPICOLL_REDUCE:
        port->mark += size_mark;
        return serve_reduce(port);
    case MPICOLL_REDUCE_SCATTER:
    case MPICOLL_REDUCE_SCATTER_BLOCK:
        port->mark += size_mark;
        return serve_reduce_scatter(port);
    case MPICOLL_SCAN:
    case MPICOLL_EXSCAN:
        port->mark += size_mark;
        return serve_scan(port);
    default:
        return serve_movement(port);
    }
}

static PyObject *run(sm_link *self, mpicoll_call *call)
{
    sm_port *port = &self->port;
    port->call = call;
    port->waiter = (mpicoll_waiter){0};
    port->fault = FAULT_NONE;
    self->busy = true;
    if (setjmp(port->escape)) {
        api->resume(&port->waiter);
        Py_INCREF(call); /* for ever: another rank may yet copy to its buffers */
        return raise_fault(port);
    }
    sm_path path = dispatch(port);
    next_call(port);
    api->resume(&port->waiter);
    self->busy = false;
    api->name_algorithm(call, path_names[path]);
    if (port->first_step > INT64_MAX)
        leave_lane(self); /* all ranks start afresh before the steps run out */
    return port->fault ? raise_fault(port) : Py_NewRef(Py_None);
}

static PyObject *link_serve(sm_link *self, PyObject *argument)
{
    mpicoll_call *call = (mpicoll_call *)argument;
    if (!PyObject_TypeCheck(argument, api->call_type) || call->nonblocking || call->collective > MPICOLL_SCATTERV)
        return PyErr_Format(PyExc_TypeError, "sm serves calls of the blocking collectives, not %R", argument);
    if (sm_forked)
        return PyErr_Format(PyExc_RuntimeError, "a forked child cannot take part in its parent's collectives");
    if (self->busy)
        return PyErr_Format(PyExc_RuntimeError, "an earlier collective on this communicator has not ended: "
                                                "it was interrupted, or is running in another thread");
    if (!self->segments || !items_fit(&self->port, call->unit))
        return api->hand_down(call);
    if (!self->tickets && self->retry_in-- <= 0) {
        self->retry_in = 0;
        self->busy = true;
        if (find_lanes(self) < 0)
            return NULL;
        self->busy = false;
    }
    if (!self->tickets)
        return api->hand_down(call);
    return api->prepare(call) < 0 ? NULL : run(self, call);
}

static PyObject *link_close(sm_link *self, PyObject *Py_UNUSED(none))
{
    if (!self->busy) { /* or else the memory stays, for whoever is still in the call */
        leave_lane(self);
        Py_CLEAR(self->segments);
        Py_CLEAR(self->pids);
        Py_CLEAR(self->below);
    }
    Py_RETURN_NONE;
}

static void open_link(sm_link *self, PyObject *segments, PyObject *pids, PyObject *below)
{
    self->segments = Py_NewRef(segments);
    self->pids = Py_NewRef(pids);
    self->below = Py_NewRef(below);
    self->port.single_copy = pids != Py_None;
    self->retry_in = 0;
}

static PyObject *link_open(sm_link *self, PyObject *args)
{
    PyObject *segments, *pids, *below;
    if (!PyArg_ParseTuple(args, "O!OO", &PyTuple_Type, &segments, &pids, &below))
        return NULL;
    if (self->segments || PyTuple_GET_SIZE(segments) != self->port.size)
        return PyErr_Format(PyExc_RuntimeError, "only a closed link opens, with a segment for each rank");
    open_link(self, segments, pids, below);
    Py_RETURN_NONE;
}

static sm_link *make_link(PyTypeObject *type, int rank, int size, int degree)
{
    sm_link *self = (sm_link *)type->tp_alloc(type, size);
    if (self)
        self->port = (sm_port){.rank = rank, .size = size, .degree = degree, .peers = self->peers};
    return self;
}

static PyObject *link_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    int rank, size, degree;
    if (!PyArg_ParseTuple(args, "iii", &rank, &size, &degree))
        return NULL;
    return (PyObject *)make_link(type, rank, size, degree);
}

static PyObject *link_duplicate(sm_link *self, PyObject *below)
{
    sm_link *twin = make_link(Py_TYPE(self), self->port.rank, self->port.size, self->port.degree);
    if (twin && self->segments)
        open_link(twin, self->segments, self->pids, below);
    return (PyObject *)twin;
}

static void link_dealloc(sm_link *self)
{
    Py_DECREF(link_close(self, NULL));
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef link_methods[] = {
    {"open", (PyCFunction)link_open, METH_VARARGS, "Serve calls from now on: (segments, pids or None, below)."},
    {"duplicate", (PyCFunction)link_duplicate, METH_O, "The link for a Dup, given its `below`. Local."},
    {"close", (PyCFunction)link_close, METH_NOARGS, "Let go of the shared memory, and hand calls down. Local."},
    {"serve", (PyCFunction)link_serve, METH_O, "The slot of every blocking collective."},
    {NULL},
};

static PyTypeObject link_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mpicoll_sm._sm.Link",
    .tp_doc = "One rank's end of a communicator: Link(rank, size, tree_degree). It starts closed.",
    .tp_basicsize = sizeof(sm_link),
    .tp_itemsize = sizeof(sm_peer),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = link_new,
    .tp_dealloc = (destructor)link_dealloc,
    .tp_methods = link_methods,
};

static void note_fork(void) { sm_forked = true; }

PyMODINIT_FUNC PyInit__sm(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "mpicoll_sm._sm", .m_size = -1};
    static const char *names[PATHS] = {"flat", "tree", "chain", "shares", "slots", "single_copy"};

    if (!(api = PyCapsule_Import(MPICOLL_API_CAPSULE, 0))) {
        PyErr_Clear();
        return PyErr_Format(PyExc_ImportError, "the core's compiled part is not in use");
    }
    if (api->version != MPICOLL_API_VERSION)
        return PyErr_Format(PyExc_ImportError, "it was built for version %d of the core's interface, not %d",
                            MPICOLL_API_VERSION, api->version);
    for (int path = 0; path < PATHS; path++)
        if (!(path_names[path] = PyUnicode_InternFromString(names[path])))
            return NULL;
    pthread_atfork(NULL, NULL, note_fork);

    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &sm_segment_type) < 0 || PyModule_AddType(module, &link_type) < 0 ||
                   PyModule_AddIntMacro(module, MAX_RANKS) < 0))
        Py_CLEAR(module);
    return module;
}
