/* Segments, and the pool of lanes in this process's own. */
#include "copy.h"
#include "lane.h"

#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>

bool sm_forked;

static size_t file_bytes(int lanes) { return sizeof(sm_file) + lanes * sizeof(sm_lane); }

/* Pages are reserved before they are touched, so that a shortage is an error number and not SIGBUS. */
static int reserve(int fd, size_t from, size_t to)
{
    do
        errno = posix_fallocate(fd, from, to - from);
    while (errno == EINTR);
    return errno ? -1 : 0;
}

static int grow(sm_segment *own)
{
    if (own->grown == own->capacity || reserve(own->fd, file_bytes(own->grown), file_bytes(own->grown + 1)) < 0)
        return -1;
    if (!(own->leases[own->grown].scratch = aligned_alloc(4096, sizeof(sm_scratch))))
        return -1;
    own->grown++;
    return 0;
}

static void forget_readers(sm_lease *lease)
{
    Py_CLEAR(lease->tickets);
    Py_CLEAR(lease->readers);
}

static bool is_free(const sm_lease *lease)
{
    if (lease->taken)
        return false;
    for (Py_ssize_t rank = 0; lease->readers && rank < PyTuple_GET_SIZE(lease->readers); rank++) {
        if (PyTuple_GET_ITEM(lease->readers, rank) == Py_None)
            continue;
        int64_t ticket = ticket_of(lease->tickets, rank);
        sm_lane *theirs = &segment_of(lease->readers, rank)->file->lanes[ticket_index(ticket)];
        if (atomic_load_explicit(&theirs->releases, memory_order_acquire) == (uint64_t)ticket >> INDEX_BITS)
            return false;
    }
    return true;
}

int64_t take_lane(sm_segment *own)
{
    int index = 0;
    while (index < own->grown && !is_free(&own->leases[index]))
        index++;
    if (index == own->grown && grow(own) < 0)
        return NO_TICKET;

    sm_lease *lease = &own->leases[index];
    sm_lane *lane = &own->file->lanes[index];
    lease->taken = true;
    forget_readers(lease);
    for (int cell = 0; cell < CELLS; cell++)
        if (lease->cell_steps[cell]) {
            lease->cell_steps[cell] = 0;
            atomic_store_explicit(&lane->cells[cell].step, 0, memory_order_relaxed);
        }
    atomic_store_explicit(&lane->done, 0, memory_order_relaxed);
    atomic_thread_fence(memory_order_release); /* the ticket travels by other means */
    return atomic_load_explicit(&lane->releases, memory_order_relaxed) << INDEX_BITS | index;
}

void return_unused_lane(sm_segment *own, int64_t ticket)
{
    if (ticket != NO_TICKET)
        own->leases[ticket_index(ticket)].taken = false;
}

void release_lane(PyObject *segments, int rank, PyObject *tickets)
{
    sm_segment *own = segment_of(segments, rank);
    int index = ticket_index(ticket_of(tickets, rank));
    sm_lease *lease = &own->leases[index];
    atomic_fetch_add_explicit(&own->file->lanes[index].releases, 1, memory_order_release);
    lease->tickets = Py_NewRef(tickets);

    /* Without the own segment, which would then keep itself alive. */
    if (!(lease->readers = PyTuple_New(PyTuple_GET_SIZE(segments)))) {
        PyErr_Clear(); /* the lane stays taken, which is safe */
        return;
    }
    for (Py_ssize_t peer = 0; peer < PyTuple_GET_SIZE(segments); peer++)
        PyTuple_SET_ITEM(lease->readers, peer, Py_NewRef(peer == rank ? Py_None : PyTuple_GET_ITEM(segments, peer)));
    lease->taken = false;
}

static int map(sm_segment *self, int fd, int protection)
{
    void *address = mmap(NULL, file_bytes(self->capacity), protection, MAP_SHARED, fd, 0);
    if (address == MAP_FAILED)
        return -1;
    self->file = address;
    return madvise(address, file_bytes(self->capacity), MADV_DONTFORK);
}

static int create(sm_segment *self, int fd, uint64_t nonce)
{
    if (!(self->leases = calloc(self->capacity, sizeof(sm_lease))) || (self->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return -1;
    if (reserve(fd, 0, file_bytes(0)) < 0 || grow(self) < 0 || map(self, fd, PROT_READ | PROT_WRITE) < 0)
        return -1;
    self->file->nonce = nonce;
    return 0;
}

static int attach(sm_segment *self, int fd, uint64_t nonce)
{
    uint64_t found;
    if (pread(fd, &found, sizeof found, 0) != sizeof found || found != nonce) {
        errno = ESTALE;
        return -1;
    }
    return map(self, fd, PROT_READ);
}

static PyObject *segment_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"fd", "nonce", "lanes", "own", NULL};
    int fd, capacity, own;
    unsigned long long nonce;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "iKip", names, &fd, &nonce, &capacity, &own))
        return NULL;
    sm_segment *self = (sm_segment *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->fd = -1;
    self->capacity = capacity;
    if ((own ? create : attach)(self, fd, nonce) < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static PyObject *segment_close_file(sm_segment *self, PyObject *Py_UNUSED(none))
{
    if (self->fd >= 0)
        close(self->fd);
    self->fd = -1;
    Py_RETURN_NONE;
}

static void segment_dealloc(sm_segment *self)
{
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    for (int index = 0; index < self->grown; index++) {
        forget_readers(&self->leases[index]);
        free(self->leases[index].scratch);
    }
    free(self->leases);
    if (self->file && !sm_forked)
        munmap(self->file, file_bytes(self->capacity));
    if (self->fd >= 0)
        close(self->fd);
    Py_TYPE(self)->tp_free(self);
}

/* Writes only where it has read the nonce, and then what is there already. */
static PyObject *segment_probe(sm_segment *self, PyObject *args)
{
    int pid;
    unsigned long long address;
    uint64_t found = 0;
    if (!PyArg_ParseTuple(args, "iK", &pid, &address))
        return NULL;
    return PyBool_FromLong(read_process(pid, address, &found, sizeof found) == 0 && found == self->file->nonce &&
                           write_process(pid, address, &found, sizeof found) == 0);
}

static PyObject *segment_place(sm_segment *self, PyObject *Py_UNUSED(none))
{
    return Py_BuildValue("KiN", (unsigned long long)self->file->nonce, self->fd, PyLong_FromVoidPtr(self->file));
}

static PyMethodDef segment_methods[] = {
    {"place", (PyCFunction)segment_place, METH_NOARGS, "The nonce, the file descriptor and the address."},
    {"probe", (PyCFunction)segment_probe, METH_VARARGS, "Whether single copy reaches the owner: (pid, address)."},
    {"close_file", (PyCFunction)segment_close_file, METH_NOARGS, "Close the file descriptor."},
    {NULL},
};

PyTypeObject sm_segment_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mpicoll_sm._sm.Segment",
    .tp_doc = "A mapping of one process's shared memory.",
    .tp_basicsize = sizeof(sm_segment),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(sm_segment, weak_references),
    .tp_new = segment_new,
    .tp_dealloc = (destructor)segment_dealloc,
    .tp_methods = segment_methods,
};
