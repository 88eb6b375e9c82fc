/* Calling the MPI library that mpi4py loaded, without having been compiled against it. */
#include "core.h"

#include <pthread.h>

Library mpi = {.message_limit = INT_MAX};
static PyObject *mpi_exception;

#define UNPACK_TAG 1 /* Python uses 0 on the loopback */

static int wait_for(Handle *request)
{
    Status status;
    int error = 0;
    for (int done = 0; !done && !error;)
        error = mpi.Test(request, &done, &status);
    return error;
}

int library_pack(const Packing *p)
{
    return mpi.Pack(p->spread, p->count, p->type, p->packed, p->packed_count, &(int){0}, mpi.loopback);
}

static int unpack_by_message(const Packing *p)
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    Handle receive = 0, send = 0;
    pthread_mutex_lock(&one_at_a_time);
    int error = mpi.Irecv(p->spread, p->count, p->type, 0, UNPACK_TAG, mpi.loopback, &receive);
    error = error ?: mpi.Isend(p->packed, p->packed_count, p->packed_type, 0, UNPACK_TAG, mpi.loopback, &send);
    error = error ?: wait_for(&send) ?: wait_for(&receive);
    pthread_mutex_unlock(&one_at_a_time);
    return error;
}

int library_unpack(const Packing *p)
{
    if (!p->spread || p->packed_type != mpi.byte) /* MPI_BOTTOM, or an item past 2 GiB */
        return unpack_by_message(p);
    return mpi.Unpack(p->packed, p->packed_count, &(int){0}, p->spread, p->count, p->type, mpi.loopback);
}

/* The value of a handle that the library wrote into a word. */
Handle library_handle(const Handle *stored)
{
    uint32_t narrow;
    memcpy(&narrow, stored, sizeof narrow);
    return mpi.handle_size == sizeof narrow ? narrow : *stored;
}

PyObject *library_raise(int error)
{
    PyObject *exception = PyObject_CallFunction(mpi_exception, "i", error);
    if (exception)
        PyErr_SetObject(mpi_exception, exception);
    Py_XDECREF(exception);
    return NULL;
}

static bool passes_self_test(void)
{
    char sent[] = "mpicoll", packed[sizeof sent] = "", received[sizeof sent] = "";
    Packing out = {packed, sent, sizeof sent, sizeof sent, mpi.byte, mpi.byte}, in = out;
    in.spread = received;
    return !library_pack(&out) && !unpack_by_message(&in) && !memcmp(sent, received, sizeof sent);
}

/* The program's own messages may need this rank to enter the library before a peer can get to our call.
 * Testing a request that is never done makes every library progress; probing a loopback does not. */
static Handle never_done;
static pthread_mutex_t driving = PTHREAD_MUTEX_INITIALIZER;

static int no_status(void *unused, Status *status) { return 0; }
static int no_free(void *unused) { return 0; }
static int no_cancel(void *unused, int complete) { return 0; }

void library_drive(void)
{
    if (pthread_mutex_trylock(&driving))
        return;
    if (mpi.bound)
        mpi.Test(&never_done, &(int){0}, &(Status){0});
    pthread_mutex_unlock(&driving);
}

void library_unbind(void)
{
    pthread_mutex_lock(&driving);
    if (mpi.bound && !mpi.Grequest_complete(library_handle(&never_done)))
        wait_for(&never_done);
    mpi.bound = false;
    pthread_mutex_unlock(&driving);
}

PyObject *library_bind(PyObject *module, PyObject *args)
{
    unsigned long long at[8], extended, byte, loopback;
    Py_ssize_t handle_size, handle_offset, status_size;
    const char *status;
    if (!PyArg_ParseTuple(args, "(KKKKKKKK)KKKnny#O", at, at + 1, at + 2, at + 3, at + 4, at + 5, at + 6, at + 7,
                          &extended, &byte, &loopback, &handle_size, &handle_offset, &status, &status_size,
                          &mpi_exception))
        return NULL;
    Py_INCREF(mpi_exception);
    if ((size_t)status_size > sizeof(Status) || (size_t)handle_size > sizeof(Handle))
        Py_RETURN_FALSE;
    mpi.Isend = (void *)at[0];
    mpi.Issend = (void *)at[1];
    mpi.Irecv = (void *)at[2];
    mpi.Test = (void *)at[3];
    mpi.Grequest_start = (void *)at[4];
    mpi.Grequest_complete = (void *)at[5];
    mpi.Pack = (void *)at[6];
    mpi.Unpack = (void *)at[7];
    mpi.Grequest_start_extended = (void *)extended;
    mpi.handle_offset = handle_offset;
    mpi.byte = byte;
    mpi.loopback = loopback;
    mpi.handle_size = handle_size;
    mpi.status_size = status_size;
    memcpy(&mpi.empty_status, status, status_size);
    mpi.bound = passes_self_test() && !mpi.Grequest_start(no_status, no_free, no_cancel, NULL, &never_done);
    return PyBool_FromLong(mpi.bound);
}
