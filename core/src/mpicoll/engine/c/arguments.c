/* Reading the common call: contiguous host buffers, predefined datatypes and operators, one group of ranks.
 * Anything else, and anything wrong, returns false and is read again by engine/arguments.py, which rules. */
#include "core.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/ndarraytypes.h>

typedef struct {
    PyObject *datatype, *dtype;
    Py_ssize_t size;
    const mpicoll_kernel *kernels;
} Type;

#define TYPE_PLACES 512
static Type types[TYPE_PLACES];                         /* hashed by the address of the Datatype object */
static const Type *by_character[128];                   /* by NumPy's or the buffer protocol's type code */
static PyObject *operators, *in_place, *plain_buffers;  /* a tuple, MPI.IN_PLACE, and a tuple of classes */
static PyTypeObject *array_type;
static mpicoll_order predefined_order;

static Type *place_of(PyObject *datatype)
{
    size_t place = (uintptr_t)datatype / 16 % TYPE_PLACES;
    while (types[place].datatype && types[place].datatype != datatype)
        place = (place + 1) % TYPE_PLACES;
    return &types[place];
}

PyObject *arguments_learn(PyObject *module, PyObject *args)
{
    PyObject *known;
    if (!PyArg_ParseTuple(args, "O!O!OO!O!i", &PyList_Type, &known, &PyTuple_Type, &operators, &in_place,
                          &PyType_Type, &array_type, &PyTuple_Type, &plain_buffers, &predefined_order))
        return NULL;
    Py_INCREF(args); /* kept for ever */
    for (Py_ssize_t i = 0; i < MIN(PyList_GET_SIZE(known), TYPE_PLACES / 2); i++) {
        Type type;
        const char *element, *characters;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(known, i), "OOnss", &type.datatype, &type.dtype, &type.size,
                              &element, &characters))
            return NULL;
        type.kernels = kernels_for(element);
        Type *place = place_of(type.datatype);
        *place = type;
        for (; *characters; characters++)
            by_character[*characters & 127] = place;
    }
    Py_RETURN_NONE;
}

/* A buffer argument taken apart. */
typedef struct {
    char *address;
    Py_ssize_t length;
    const Type *type;
    PyObject *counts, *displs; /* NULL if not given */
} Spec;

static bool is_sequence(PyObject *object) { return PyList_CheckExact(object) || PyTuple_CheckExact(object); }

static bool read_memory(PyObject *object, bool writable, Py_buffer *held, Spec *spec)
{
    char code = 0;
    if (PyObject_TypeCheck(object, array_type)) {
        PyArrayObject *array = (PyArrayObject *)object;
        PyArray_Descr *descr = PyArray_DESCR(array);
        const Type *own = descr->type_num < NPY_OBJECT || descr->type_num == NPY_HALF
                              ? by_character[descr->type & 127] : NULL;
        if (!own || !PyArray_ISNBO(descr->byteorder) || !PyArray_ISONESEGMENT(array) ||
            !PyArray_ISALIGNED(array) || (writable && !PyArray_ISWRITEABLE(array)))
            return false;
        spec->address = PyArray_DATA(array);
        spec->length = own->size;
        for (int axis = 0; axis < PyArray_NDIM(array); axis++)
            spec->length *= PyArray_DIM(array, axis);
        held->obj = Py_NewRef(object);
        code = descr->type;
    } else {
        int flags = PyBUF_ANY_CONTIGUOUS | PyBUF_FORMAT | (writable ? PyBUF_WRITABLE : 0);
        if (PySequence_Contains(plain_buffers, (PyObject *)Py_TYPE(object)) != 1 ||
            PyObject_GetBuffer(object, held, flags) < 0)
            return false;
        spec->address = held->buf;
        spec->length = held->len;
        code = held->format[0] && !held->format[1] ? held->format[0] : 0;
    }
    spec->type = spec->type ?: by_character[code & 127];
    return spec->type;
}

static bool read_spec(PyObject *argument, bool writable, Py_buffer *held, Spec *spec)
{
    *spec = (Spec){0};
    if (!is_sequence(argument))
        return read_memory(argument, writable, held, spec);
    PyObject **items = PySequence_Fast_ITEMS(argument);
    Py_ssize_t count = PySequence_Fast_GET_SIZE(argument);
    if (count < 2 || count > 4)
        return false;
    const Type *named = place_of(items[count - 1]);
    if (named->datatype) {
        spec->type = named;
        count--;
    } else if (count > 2) {
        return false;
    }
    PyObject **given = items + 1;
    if (count == 2 && PyTuple_CheckExact(items[1])) {
        if (PyTuple_GET_SIZE(items[1]) != 2)
            return false;
        given = PySequence_Fast_ITEMS(items[1]);
        count = 3;
    }
    spec->counts = count > 1 && given[0] != Py_None ? given[0] : NULL;
    spec->displs = count > 2 && given[1] != Py_None ? given[1] : NULL;
    return read_memory(items[0], writable, held, spec);
}

/* A count of items as bytes; -1 for anything but a plain number of a sane size. */
static Py_ssize_t to_bytes(PyObject *number, Py_ssize_t size)
{
    Py_ssize_t items = PyIndex_Check(number) ? PyNumber_AsSsize_t(number, NULL) : -1;
    return items < 0 || items >> 56 ? -1 : items * size;
}

static bool read_numbers(PyObject *numbers, Py_ssize_t count, Py_ssize_t size, Py_ssize_t *bytes)
{
    PyObject *sequence = Py_TYPE(numbers) == array_type ? PyObject_CallMethod(numbers, "tolist", NULL)
                                                        : Py_NewRef(numbers);
    bool good = sequence && is_sequence(sequence) && PySequence_Fast_GET_SIZE(sequence) == count;
    for (Py_ssize_t i = 0; good && i < count; i++)
        good = (bytes[i] = to_bytes(PySequence_Fast_GET_ITEM(sequence, i), size)) >= 0;
    Py_XDECREF(sequence);
    return good;
}

static bool lay_out_regular(const Spec *spec, Py_ssize_t blocks, mpicoll_buffer *buffer)
{
    *buffer = (mpicoll_buffer){spec->address, blocks, spec->length};
    if (spec->displs || !blocks)
        return false;
    if (spec->counts)
        return (buffer->nbytes = to_bytes(spec->counts, spec->type->size)) >= 0;
    if (blocks > 1)
        buffer->nbytes /= blocks;
    return buffer->nbytes * blocks == spec->length && !(buffer->nbytes & (spec->type->size - 1));
}

static bool lay_out_vector(Call *call, const Spec *spec, Py_ssize_t blocks, mpicoll_buffer *buffer)
{
    Py_ssize_t *sizes = call_vectors(call, buffer, blocks), size = spec->type->size;
    if (!sizes)
        return false;
    Py_ssize_t *offsets = sizes + blocks, items = spec->length / size;
    buffer->address = spec->address;
    buffer->nbytes = 0;
    if (spec->counts ? !read_numbers(spec->counts, blocks, size, sizes) : items * size != spec->length)
        return false;
    for (Py_ssize_t block = 0, offset = 0; block < blocks; offset += sizes[block++]) {
        if (!spec->counts)
            sizes[block] = (items / blocks + (block < items % blocks)) * size;
        offsets[block] = offset;
    }
    return !spec->displs || read_numbers(spec->displs, blocks, size, offsets);
}

static Py_ssize_t total(const mpicoll_buffer *buffer)
{
    Py_ssize_t sum = buffer->nbytes * buffer->blocks;
    for (Py_ssize_t block = 0; buffer->sizes && block < buffer->blocks; block++)
        sum += buffer->sizes[block];
    return sum;
}

static mpicoll_buffer own_block(const mpicoll_buffer *buffer, int rank)
{
    Py_ssize_t block = buffer->blocks > 1 ? rank : 0;
    return (mpicoll_buffer){mpicoll_block(buffer, block), 1, mpicoll_block_size(buffer, block)};
}

/* Reduce_scatter names its blocks in an argument of their own, and they must fill the vector. */
static bool lay_out_shares(Call *call, Spec *vector)
{
    mpicoll_buffer whole, *input = &call->public.input;
    if (!lay_out_regular(vector, 1, &whole))
        return false;
    vector->counts = call->args[2];
    return lay_out_vector(call, vector, call->table->size, input) && total(input) == whole.nbytes;
}

static bool lay_out(Call *call, const Form *form, Spec *spec, mpicoll_buffer *buffer)
{
    const Table *table = call->table;
    bool is_input = buffer == &call->public.input;
    if (!(is_input ? form->splits_input : form->splits_result))
        return lay_out_regular(spec, 1, buffer);
    if (call->public.collective == MPICOLL_REDUCE_SCATTER)
        return lay_out_shares(call, spec);
    int blocks = !form->neighborhood ? table->size : is_input ? table->outdegree : table->indegree;
    return form->displaced ? lay_out_vector(call, spec, blocks, buffer) : lay_out_regular(spec, blocks, buffer);
}

static bool read_operator(Call *call, PyObject *op, const Type *type)
{
    for (int index = 0; index < OPERATORS; index++)
        if (PyTuple_GET_ITEM(operators, index) == op) {
            call->op = Py_NewRef(op);
            call->datatype = Py_NewRef(type->datatype);
            call->dtype = Py_NewRef(type->dtype);
            call->public.unit = type->size;
            call->public.order = predefined_order;
            return (call->public.kernel = type->kernels[index]);
        }
    return false;
}

static bool read_in_place(Call *call, const Form *form, Spec *spec)
{
    mpicoll_call *c = &call->public;
    bool scatters = form->splits_input && !form->splits_result;
    PyObject *argument = call->args[scatters && form->rooted ? 0 : 1];
    if (!read_spec(argument, !scatters || form->reduces, &call->held[0], spec) ||
        !lay_out(call, form, spec, scatters ? &c->input : &c->result))
        return false;
    if (scatters)
        c->result = own_block(&c->input, call->table->rank);
    else
        c->input = form->splits_input ? c->result : own_block(&c->result, call->table->rank);
    if (scatters && form->reduces)
        c->result.address = c->input.address;
    return c->in_place = true;
}

static bool read_buffers(Call *call, const Form *form, Spec *send, Spec *recv)
{
    mpicoll_call *c = &call->public;
    int rank = call->table->rank;
    bool is_bcast = c->collective == MPICOLL_BCAST, from_root = is_bcast || (form->rooted && form->splits_input);
    bool sends = !from_root || rank == c->root;
    bool receives = is_bcast ? !sends : from_root || !form->rooted || rank == c->root;
    PyObject *optional = call->args[from_root];
    if (sends && receives && !form->neighborhood && (optional == in_place || optional == Py_None))
        return read_in_place(call, form, send);
    if (sends && !(read_spec(call->args[0], false, &call->held[0], send) && lay_out(call, form, send, &c->input)))
        return false;
    if (receives && !(read_spec(call->args[!is_bcast], true, &call->held[1], recv) &&
                      lay_out(call, form, recv, &c->result)))
        return false;
    if (!sends || !receives)
        return true;
    bool overlap = send->address < recv->address + recv->length && recv->address < send->address + send->length;
    return !overlap && (!form->reduces || send->type == recv->type) &&
           (form->neighborhood || own_block(&c->input, rank).nbytes == own_block(&c->result, rank).nbytes);
}

bool read_arguments(Call *call, const Form *form)
{
    mpicoll_call *c = &call->public;
    c->unit = 1;
    if (c->collective == MPICOLL_BARRIER)
        return true;
    if (c->collective == MPICOLL_ALLTOALLW || c->collective == MPICOLL_NEIGHBOR_ALLTOALLW)
        return false;
    int last = call->args[3] ? 3 : call->args[2] ? 2 : 1;
    if (form->rooted) {
        Py_ssize_t root = to_bytes(call->args[last--], 1);
        if (root < 0 || root >= call->table->size)
            return false;
        c->root = root;
    }
    Spec send, recv;
    if (!read_buffers(call, form, &send, &recv) || (form->reduces && !read_operator(call, call->args[last], send.type)))
        return false;
    const mpicoll_buffer *known = c->input.blocks ? &c->input : &c->result;
    if (c->collective == MPICOLL_ALLGATHERV || c->collective == MPICOLL_REDUCE_SCATTER)
        c->nbytes = total(form->reduces ? &c->input : &c->result);
    else if (!form->displaced && !form->neighborhood)
        c->nbytes = known->nbytes * (form->splits_input || form->splits_result ? call->table->size : 1);
    return true;
}
