/* Making a call's buffers plain bytes: here if the compiled reader laid them out, else by engine/staging.py. */
#include "core.h"

/* Room for the sizes, then the offsets, of a buffer's blocks. */
Py_ssize_t *call_vectors(Call *call, mpicoll_buffer *buffer, Py_ssize_t blocks)
{
    Py_ssize_t **vectors = &call->vectors[buffer == &call->public.result];
    PyMem_Free(*vectors);
    *vectors = PyMem_New(Py_ssize_t, 2 * blocks + 1);
    buffer->blocks = blocks;
    buffer->sizes = *vectors;
    buffer->offsets = *vectors ? *vectors + blocks : NULL;
    return *vectors;
}

static Packing *append(Packings *list)
{
    if (!(list->count & (list->count - 1))) { /* full at each power of two */
        Packing *grown = PyMem_Realloc(list->items, 2 * MAX(list->count, 1) * sizeof(Packing));
        if (!grown)
            return NULL;
        list->items = grown;
    }
    return memset(&list->items[list->count++], 0, sizeof(Packing));
}

/* Notes that a block, or with -1 a whole buffer, must be packed if one of our modules is to serve the call. */
bool call_needs_packing(Call *call, mpicoll_buffer *buffer, int block, char *address, Py_ssize_t count,
                        const Type *type)
{
    Packing *p = count <= mpi.message_limit / type->size ? append(&call->packings) : NULL;
    if (p)
        *p = (Packing){NULL, address, count * type->size, count, mpi.byte, library_handle(handle_in(type->twin)),
                       buffer == &call->public.result, block, Py_NewRef(type->twin)};
    return p;
}

static bool pack(Call *call)
{
    size_t total = 0;
    for (Py_ssize_t i = 0; i < call->packings.count; i++)
        total += call->packings.items[i].packed_count;
    char *room = call->packings.scratch = take_scratch(total);
    if (!room)
        return PyErr_NoMemory();
    bool may_skip_blocks = call->public.result.sizes || call->public.collective >= MPICOLL_NEIGHBOR_ALLGATHER;
    for (Packing *p = call->packings.items; p < call->packings.items + call->packings.count; p++) {
        mpicoll_buffer *buffer = p->is_result ? &call->public.result : &call->public.input;
        p->packed = room;
        room += p->packed_count;
        if (p->block < 0)
            buffer->address = p->packed;
        else
            call->vectors[p->is_result][buffer->blocks + p->block] = (intptr_t)p->packed - (intptr_t)buffer->address;
        int error = !p->is_result || may_skip_blocks ? library_pack(p) : 0;
        if (error)
            return library_raise(error);
    }
    return true;
}

int packings_unpack(const Packings *list)
{
    int error = 0;
    for (Py_ssize_t i = 0; i < list->count && !error; i++)
        error = list->items[i].is_result ? library_unpack(&list->items[i]) : 0;
    return error;
}

void packings_free(Packings *list)
{
    for (Py_ssize_t i = 0; i < list->count; i++)
        Py_XDECREF(list->items[i].keeper);
    give_scratch(list->scratch);
    PyMem_Free(list->items);
    *list = (Packings){0};
}

/* From a list of engine.packing.Copy that unpack. */
bool packings_read(Packings *list, PyObject *copies)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(copies); i++) {
        Packing *p = append(list);
        Py_ssize_t packed, spread;
        PyObject *packed_type, *type;
        if (!p)
            return PyErr_NoMemory();
        if (!PyArg_ParseTuple(PyList_GET_ITEM(copies, i), "niOniO", &packed, &p->packed_count, &packed_type,
                              &spread, &p->count, &type))
            return false;
        *p = (Packing){(char *)packed, (char *)spread, p->packed_count, p->count,
                       library_handle(handle_in(packed_type)), library_handle(handle_in(type)), .is_result = true};
    }
    return true;
}

/* From engine.staging.Dense. */
static bool read_dense(Call *call, PyObject *dense, mpicoll_buffer *buffer)
{
    PyObject *sizes, *offsets;
    Py_ssize_t address;
    if (!PyArg_ParseTuple(dense, "nnnOO", &address, &buffer->blocks, &buffer->nbytes, &sizes, &offsets))
        return false;
    buffer->address = (char *)address;
    if (sizes == Py_None)
        return true;
    Py_ssize_t *vectors = call_vectors(call, buffer, buffer->blocks);
    if (!vectors)
        return PyErr_NoMemory();
    for (Py_ssize_t block = 0; block < buffer->blocks; block++) {
        vectors[block] = PyLong_AsSsize_t(PyList_GET_ITEM(sizes, block));
        vectors[buffer->blocks + block] = PyLong_AsSsize_t(PyList_GET_ITEM(offsets, block));
    }
    return !PyErr_Occurred();
}

static bool stage_in_python(Call *call)
{
    PyObject *input, *result, *unpacks, *operator;
    unsigned long long kernel;
    PyObject *staged = PyObject_CallMethod((PyObject *)call, "_for_compiled", NULL);
    bool good = staged &&
                PyArg_ParseTuple(staged, "OOO!KO", &input, &result, &PyList_Type, &unpacks, &kernel, &operator) &&
                read_dense(call, input, &call->public.input) && read_dense(call, result, &call->public.result) &&
                packings_read(&call->packings, unpacks);
    if (good) {
        call->public.kernel = (mpicoll_kernel)kernel;
        call->operator = Py_NewRef(operator);
    }
    Py_XDECREF(staged);
    return good;
}

int call_prepare(mpicoll_call *public)
{
    Call *call = (Call *)public;
    if (!call->prepared)
        call->prepared = !call->laid_out ? stage_in_python(call) : !call->packings.count || pack(call);
    call->unpack_due = call->packings.count && !public->nonblocking;
    return call->prepared ? 0 : -1;
}
