/* Reading the common call: host buffers, and in reductions datatypes without gaps.
 * Anything else, and anything wrong, returns false and is read again by engine/arguments.py, which rules. */
#include "core.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/ndarraytypes.h>

enum { ROOT_HERE = -1, ROOT_BESIDE = -2 }; /* as in schedule.collectives */

static PyObject *operators, *in_place, *plain_buffers; /* a tuple, MPI.IN_PLACE, and a tuple of classes */
static PyObject *types_by_name;                        /* a dict, as in [buffer, "d"] */
static PyObject *plain_view, *describe_operator;       /* functions of engine/teaching.py */
static PyTypeObject *array_type;
static mpicoll_order predefined_order;
static int proc_null;

PyObject *arguments_learn(PyObject *module, PyObject *args)
{
    if (!PyArg_ParseTuple(args, "O!OO!O!O!OOii", &PyTuple_Type, &operators, &in_place, &PyType_Type, &array_type,
                          &PyTuple_Type, &plain_buffers, &PyDict_Type, &types_by_name, &plain_view,
                          &describe_operator, &predefined_order, &proc_null))
        return NULL;
    Py_INCREF(args); /* kept for ever */
    Py_RETURN_NONE;
}

/* A buffer argument taken apart. */
typedef struct {
    char *address;
    Py_ssize_t length;
    Type type;                         /* a copy; its `datatype` is NULL until it is known */
    PyObject *counts, *displs, *types; /* NULL if not given */
} Spec;

static bool is_sequence(PyObject *object) { return PyList_CheckExact(object) || PyTuple_CheckExact(object); }

static int index_in(PyObject *tuple, PyObject *object)
{
    for (int index = 0; index < PyTuple_GET_SIZE(tuple); index++)
        if (PyTuple_GET_ITEM(tuple, index) == object)
            return index;
    return -1;
}

static bool has_type(Spec *spec, const Type *type)
{
    if (type && !spec->type.datatype)
        spec->type = *type;
    return spec->type.datatype;
}

/* An array of numbers, without the buffer protocol, which would take longer than a small call. */
static bool read_array(PyArrayObject *array, bool writable, Py_buffer *held, Spec *spec)
{
    PyArray_Descr *descr = PyArray_DESCR(array);
    const Type *own = descr->type_num < NPY_OBJECT || descr->type_num == NPY_HALF ? type_by_code(descr->type) : NULL;
    if (!own || !PyArray_ISNBO(descr->byteorder) || !PyArray_ISONESEGMENT(array) || !PyArray_ISALIGNED(array) ||
        (writable && !PyArray_ISWRITEABLE(array)))
        return false;
    spec->address = PyArray_DATA(array);
    spec->length = own->size;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++)
        spec->length *= PyArray_DIM(array, axis);
    held->obj = Py_NewRef(array);
    return has_type(spec, own);
}

static bool read_buffer(PyObject *object, bool writable, Py_buffer *held, Spec *spec)
{
    int flags = PyBUF_ANY_CONTIGUOUS | (spec->type.datatype ? 0 : PyBUF_FORMAT) | (writable ? PyBUF_WRITABLE : 0);
    if (PyObject_GetBuffer(object, held, flags) < 0)
        return false;
    spec->address = held->buf;
    spec->length = held->len;
    const char *code = held->format ?: "";
    code += *code == (PY_LITTLE_ENDIAN ? '<' : '>');
    return has_type(spec, code[0] && !code[1] ? type_by_code(code[0]) : NULL);
}

static bool read_memory(PyObject *object, bool writable, Py_buffer *held, Spec *spec)
{
    if (PyObject_TypeCheck(object, array_type))
        return read_array((PyArrayObject *)object, writable, held, spec) ||
               (spec->type.datatype && read_buffer(object, writable, held, spec));
    if (index_in(plain_buffers, (PyObject *)Py_TYPE(object)) >= 0)
        return read_buffer(object, writable, held, spec);
    PyObject *view = PyObject_CallOneArg(plain_view, object);
    if (!view)
        return false;
    bool good = view != Py_None && read_memory(view, writable, held, spec);
    PyErr_Clear(); /* releasing the view may run its owner's code */
    Py_DECREF(view);
    return good && spec->type.dense; /* packing needs the twin, which another thread may have freed meanwhile */
}

static const Type *read_type(PyObject *given, const Form *form)
{
    PyObject *datatype = PyUnicode_CheckExact(given) ? PyDict_GetItem(types_by_name, given) : given;
    return datatype ? type_of(datatype, form->reduces) : NULL;
}

static bool read_spec(Call *call, const Form *form, PyObject *argument, bool writable, Spec *spec)
{
    Py_buffer *held = &call->held[writable];
    bool has_types = call->public.collective == MPICOLL_ALLTOALLW ||
                     call->public.collective == MPICOLL_NEIGHBOR_ALLTOALLW;
    if (!is_sequence(argument))
        return !has_types && read_memory(argument, writable, held, spec);
    PyObject **items = PySequence_Fast_ITEMS(argument);
    Py_ssize_t count = PySequence_Fast_GET_SIZE(argument);
    if (count < 2 || count > 4)
        return false;
    if (has_types ? is_sequence(spec->types = items[count - 1]) : has_type(spec, read_type(items[count - 1], form)))
        count--;
    else if (has_types || count > 2 || PyErr_Occurred())
        return false;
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

/* -1 for anything but a plain number that is not negative. */
static Py_ssize_t read_number(PyObject *number)
{
    Py_ssize_t value = PyIndex_Check(number) ? PyNumber_AsSsize_t(number, NULL) : -1;
    return MAX(value, -1);
}

static bool read_numbers(PyObject *numbers, Py_ssize_t count, Py_ssize_t *values)
{
    PyObject *sequence = Py_TYPE(numbers) == array_type ? PyObject_CallMethod(numbers, "tolist", NULL)
                                                        : Py_NewRef(numbers);
    bool good = sequence && is_sequence(sequence) && PySequence_Fast_GET_SIZE(sequence) == count;
    for (Py_ssize_t i = 0; good && i < count; i++)
        good = (values[i] = read_number(PySequence_Fast_GET_ITEM(sequence, i))) >= 0;
    Py_XDECREF(sequence);
    return good;
}

/* How many equal parts of whole items a buffer holds; -1 if something is left over. */
static Py_ssize_t items_in(const Spec *spec, Py_ssize_t parts)
{
    Py_ssize_t stride = spec->type.extent * parts;
    return stride > 0 && spec->length % stride == 0 ? spec->length / stride : -1;
}

static bool skip_displacement(Spec *spec)
{
    Py_ssize_t items = read_number(spec->displs), start;
    if (items < 0 || spec->type.extent <= 0 || __builtin_mul_overflow(items, spec->type.extent, &start) ||
        start > spec->length)
        return false;
    spec->address += start;
    spec->length -= start;
    spec->displs = NULL;
    return true;
}

static bool lay_out_regular(Call *call, Spec *spec, Py_ssize_t blocks, mpicoll_buffer *buffer)
{
    if (spec->displs && !skip_displacement(spec))
        return false;
    Py_ssize_t count = spec->counts ? read_number(spec->counts) : items_in(spec, blocks);
    *buffer = (mpicoll_buffer){spec->address, blocks};
    if (count < 0 || __builtin_mul_overflow(count, spec->type.size, &buffer->nbytes))
        return false;
    if (spec->type.padded)
        return buffer->nbytes <= spec->length / blocks; /* the last item's padding may not be there */
    return spec->type.dense || !buffer->nbytes ||
           call_needs_packing(call, buffer, -1, spec->address, count * blocks, &spec->type);
}

/* In items, but for the displacements of Alltoallw. */
static bool read_counts(const Spec *spec, Py_ssize_t blocks, Py_ssize_t *counts, Py_ssize_t *displs)
{
    Py_ssize_t items = spec->counts || spec->types ? 0 : items_in(spec, 1);
    if (items < 0 || (spec->counts && !read_numbers(spec->counts, blocks, counts)))
        return false;
    if (spec->types && (PySequence_Fast_GET_SIZE(spec->types) != blocks || !spec->counts != !spec->displs))
        return false;
    for (Py_ssize_t block = 0, next = 0; block < blocks; next += counts[block++]) {
        if (!spec->counts)
            counts[block] = spec->types ? 1 : items / blocks + (block < items % blocks);
        displs[block] = spec->types ? 0 : next;
    }
    return !spec->displs || read_numbers(spec->displs, blocks, displs);
}

static bool lay_out_vector(Call *call, Spec *spec, Py_ssize_t blocks, mpicoll_buffer *buffer)
{
    Py_ssize_t *sizes = call_vectors(call, buffer, blocks);
    if (!sizes || !read_counts(spec, blocks, sizes, sizes + blocks))
        return false;
    buffer->address = spec->address;
    buffer->nbytes = 0;
    for (Py_ssize_t block = 0, *offsets = sizes + blocks; block < blocks; block++) {
        const Type *type = spec->types ? type_of(PySequence_Fast_GET_ITEM(spec->types, block), false) : &spec->type;
        Py_ssize_t count = sizes[block];
        if (!type || __builtin_mul_overflow(count, type->size, &sizes[block]) ||
            __builtin_mul_overflow(offsets[block], spec->types ? 1 : type->extent, &offsets[block]))
            return false;
        if (!type->dense && sizes[block] &&
            !call_needs_packing(call, buffer, block, spec->address + offsets[block], count, type))
            return false;
    }
    return true;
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
    if (!vector->type.dense || !lay_out_regular(call, vector, 1, &whole))
        return false;
    vector->counts = call->args[2];
    return lay_out_vector(call, vector, call->table->size, input) && total(input) == whole.nbytes;
}

static bool lay_out(Call *call, const Form *form, Spec *spec, mpicoll_buffer *buffer)
{
    const Table *table = call->table;
    bool is_input = buffer == &call->public.input;
    if (!(is_input ? form->splits_input : form->splits_result))
        return lay_out_regular(call, spec, 1, buffer);
    if (call->public.collective == MPICOLL_REDUCE_SCATTER)
        return lay_out_shares(call, spec);
    int blocks = table->remote_size && !form->reduces ? table->remote_size : table->size;
    if (form->neighborhood)
        blocks = is_input ? table->outdegree : table->indegree;
    return (form->displaced ? lay_out_vector : lay_out_regular)(call, spec, blocks, buffer);
}

static bool read_operator(Call *call, PyObject *op, const Type *type)
{
    mpicoll_call *c = &call->public;
    if (!type->dense || !type->size)
        return false;
    call->op = Py_NewRef(op);
    call->datatype = Py_NewRef(type->datatype);
    call->dtype = Py_XNewRef(type->dtype);
    c->unit = type->size;
    c->order = predefined_order;
    int index = index_in(operators, op);
    if (index >= 0 && type->kernels && (c->kernel = type->kernels[index]))
        return true;
    PyObject *apply, *answer = PyObject_CallFunction(describe_operator, "OOi", op, type->datatype, c->nonblocking);
    unsigned long long kernel;
    if (answer && PyArg_ParseTuple(answer, "OiK", &apply, &c->order, &kernel)) {
        call->operator = Py_NewRef(apply);
        c->kernel = (mpicoll_kernel)kernel;
    }
    Py_XDECREF(answer);
    return call->operator;
}

static bool read_in_place(Call *call, const Form *form, Spec *spec)
{
    mpicoll_call *c = &call->public;
    bool scatters = form->splits_input && !form->splits_result;
    PyObject *argument = call->args[scatters && form->rooted ? 0 : 1];
    if (!read_spec(call, form, argument, !scatters || form->reduces, spec) ||
        !lay_out(call, form, spec, scatters ? &c->input : &c->result) || call->packings.count)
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
    bool inter = call->table->remote_size, is_root = c->root == (inter ? ROOT_HERE : rank);
    bool both = !form->rooted || (is_root && !inter && !is_bcast);
    bool sends = both || is_root == from_root, receives = both || is_root != from_root;
    bool has_own_block = !form->neighborhood && !inter;
    PyObject *optional = call->args[from_root];
    if (both && is_sequence(optional) && PySequence_Fast_GET_SIZE(optional) &&
        PySequence_Fast_GET_ITEM(optional, 0) == in_place) /* engine.arguments.spell_in_place */
        Py_SETREF(call->args[from_root], optional = Py_NewRef(in_place));
    if (both && has_own_block && (optional == in_place || optional == Py_None))
        return read_in_place(call, form, send);
    if (sends && !(read_spec(call, form, call->args[0], false, send) && lay_out(call, form, send, &c->input)))
        return false;
    if (receives && !(read_spec(call, form, call->args[!is_bcast], true, recv) &&
                      lay_out(call, form, recv, &c->result)))
        return false;
    if (!both)
        return true;
    /* Halos are sent from, and received into, one array; their blocks lie apart by MPI's rules. */
    bool overlap = !(form->neighborhood && form->displaced) && !send->types &&
                   send->address < recv->address + recv->length && recv->address < send->address + send->length;
    if (overlap || (form->reduces && send->type.datatype != recv->type.datatype))
        return false;
    return !(has_own_block || form->reduces) || own_block(&c->input, rank).nbytes == own_block(&c->result, rank).nbytes;
}

static bool read_root(Call *call, PyObject *given)
{
    const Table *table = call->table;
    Py_ssize_t root = PyNumber_AsSsize_t(given, NULL);
    bool beside = table->remote_size && root == proc_null;
    call->public.root = beside ? ROOT_BESIDE : root >= 0 ? root : ROOT_HERE;
    return !PyErr_Occurred() &&
           (beside || root == table->as_root || (root >= 0 && root < (table->remote_size ?: table->size)));
}

/* A rank beside the root has no part, so all that matters of its buffers is that they are not on a device. */
static bool read_bystander(Call *call, const Form *form)
{
    for (int i = 0; i < (call->public.collective == MPICOLL_BCAST ? 1 : 2); i++) {
        PyObject *buffer = call->args[i];
        if (is_sequence(buffer) && PySequence_Fast_GET_SIZE(buffer))
            buffer = PySequence_Fast_GET_ITEM(buffer, 0);
        if (buffer != Py_None && Py_TYPE(buffer) != array_type &&
            index_in(plain_buffers, (PyObject *)Py_TYPE(buffer)) < 0)
            return false;
    }
    return !form->reduces || index_in(operators, call->op = Py_NewRef(call->args[2])) >= 0;
}

static Py_ssize_t size_between_groups(const Call *call, const Form *form)
{
    const Table *table = call->table;
    int with_root = call->public.root == ROOT_HERE ? table->size : table->remote_size;
    if (form->displaced || (form->rooted ? with_root > 1 : form->splits_input))
        return 0;
    Py_ssize_t sent = total(&call->public.input), received = total(&call->public.result);
    if (form->splits_input)
        return sent + received * table->size;
    return form->splits_result ? sent * table->size + received : MAX(sent, received);
}

bool read_arguments(Call *call, const Form *form)
{
    mpicoll_call *c = &call->public;
    c->unit = 1;
    if (c->collective == MPICOLL_BARRIER)
        return true;
    int last = call->args[3] ? 3 : call->args[2] ? 2 : 1;
    if (form->rooted && !read_root(call, call->args[last--]))
        return false;
    if (c->root == ROOT_BESIDE)
        return read_bystander(call, form);
    Spec send = {0}, recv = {0};
    if (!read_buffers(call, form, &send, &recv) ||
        (form->reduces && !read_operator(call, call->args[last], send.type.datatype ? &send.type : &recv.type)))
        return false;
    const mpicoll_buffer *known = c->input.blocks ? &c->input : &c->result;
    if (call->table->remote_size)
        c->nbytes = size_between_groups(call, form);
    else if (c->collective == MPICOLL_ALLGATHERV || c->collective == MPICOLL_REDUCE_SCATTER)
        c->nbytes = total(form->reduces ? &c->input : &c->result);
    else if (!form->displaced && !form->neighborhood)
        c->nbytes = known->nbytes * (form->splits_input || form->splits_result ? call->table->size : 1);
    return true;
}
