/* A call on its way down a slot's chain of (component, function). engine/interpreted.py is the same in Python. */
#include "core.h"

static int table_traverse(Table *self, visitproc visit, void *arg)
{
    Py_VISIT(self->chains);
    Py_VISIT(self->channel);
    return 0;
}

static void table_dealloc(Table *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->chains);
    Py_XDECREF(self->channel);
    Py_TYPE(self)->tp_free(self);
}

static int table_init(Table *self, PyObject *args, PyObject *keywords)
{
    if (!PyArg_ParseTuple(args, "O!O!iiiiiib", &PyList_Type, &self->chains, &ChannelType, &self->channel,
                          &self->rank, &self->size, &self->remote_size, &self->as_root, &self->indegree,
                          &self->outdegree, &self->fast)) {
        self->chains = NULL;
        self->channel = NULL;
        return -1;
    }
    Py_INCREF(self->chains);
    Py_INCREF(self->channel);
    return 0;
}

PyTypeObject TableType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mpicoll.engine._core.TableBase",
    .tp_basicsize = sizeof(Table),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)table_init,
    .tp_traverse = (traverseproc)table_traverse,
    .tp_dealloc = (destructor)table_dealloc,
    .tp_members = (PyMemberDef[]){
        {"chains", T_OBJECT, offsetof(Table, chains), READONLY},
        {"channel", T_OBJECT, offsetof(Table, channel), READONLY},
        {"fast", T_BOOL, offsetof(Table, fast)},
        {"traced", T_BOOL, offsetof(Table, traced)},
        {NULL},
    },
};

static PyObject *pass_to(Call *self, Py_ssize_t position)
{
    if (position >= PyTuple_GET_SIZE(self->chain))
        return PyObject_CallMethod((PyObject *)self, "_unserved", NULL);
    PyObject *entry = PyTuple_GET_ITEM(self->chain, position);
    Py_ssize_t caller = self->position;
    self->position = position;
    Py_XSETREF(self->served_by, Py_NewRef(PyTuple_GET_ITEM(entry, 0)));
    Py_CLEAR(self->algorithm);
    self->unpack_due = self->result_lent = false;
    PyObject *slot = PyTuple_GET_ITEM(entry, 1); /* calling a Scheduled the usual way would build a tuple */
    PyObject *result = Py_TYPE(slot)->tp_base == &ScheduledType ? scheduled_serve(slot, self)
                                                                : PyObject_CallOneArg(slot, (PyObject *)self);
    self->position = caller;
    if (result == Py_None && self->public.nonblocking)
        Py_SETREF(result, PyObject_CallMethod((PyObject *)self, "_no_request", NULL));
    int error = result && self->unpack_due ? packings_unpack(&self->packings) : 0;
    if (error)
        Py_SETREF(result, library_raise(error));
    if (result && self->result_lent)
        Py_SETREF(result, PyObject_CallMethod((PyObject *)self, "_take_result_back", "(O)", result));
    self->unpack_due = self->result_lent = false;
    return result;
}

PyObject *call_hand_down(mpicoll_call *call) { return pass_to((Call *)call, ((Call *)call)->position + 1); }

PyObject *call_dispatch(Call *self)
{
    PyObject *result = pass_to(self, 0);
    if (result && self->table->traced) {
        PyObject *recorded = PyObject_CallMethod((PyObject *)self->table, "record", "O", self);
        if (!recorded)
            Py_CLEAR(result);
        Py_XDECREF(recorded);
    }
    return result;
}

void call_name_algorithm(mpicoll_call *call, PyObject *name)
{
    Py_XSETREF(((Call *)call)->algorithm, Py_NewRef(name));
}

void call_reduce(mpicoll_call *call, const void *left, const void *right, void *out, size_t nbytes)
{
    if (call->kernel) {
        call->kernel(left, right, out, nbytes);
    } else if (nbytes) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyObject *result = PyObject_CallFunction(((Call *)call)->operator, "KKKn", (uint64_t)(uintptr_t)left,
                                                 (uint64_t)(uintptr_t)right, (uint64_t)(uintptr_t)out, nbytes);
        if (!result)
            Py_FatalError("a reduction operator failed, and the job could not be ended");
        Py_DECREF(result);
        PyGILState_Release(state);
    }
}

/* The argument of a slot. */
Call *only_call(PyObject *const *args, size_t nargsf, PyObject *keywords)
{
    if (PyVectorcall_NARGS(nargsf) == 1 && !keywords && PyObject_TypeCheck(args[0], &CallType))
        return (Call *)args[0];
    PyErr_SetString(PyExc_TypeError, "a slot takes one Call");
    return NULL;
}

/* Calls whose arguments were read in Python. */
static PyObject *call_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *table, *comm, *chain, *bound, *parsed, *op, *datatype, *dtype;
    int slot, in_place, root, order;
    Py_ssize_t nbytes, unit;
    if (!PyArg_ParseTuple(args, "O!OiO!O!OpiinnOOO", &TableType, &table, &comm, &slot, &PyTuple_Type, &chain,
                          &PyTuple_Type, &bound, &parsed, &in_place, &root, &order, &nbytes, &unit, &op,
                          &datatype, &dtype))
        return NULL;
    Call *self = (Call *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->slot = slot;
    self->public.collective = slot % MPICOLL_COLLECTIVES;
    self->public.nonblocking = slot >= MPICOLL_COLLECTIVES;
    self->public.in_place = in_place;
    self->public.root = root;
    self->public.order = order;
    self->public.nbytes = nbytes;
    self->public.unit = unit;
    self->table = (Table *)Py_NewRef(table);
    self->comm = Py_NewRef(comm);
    self->chain = Py_NewRef(chain);
    self->parsed = Py_NewRef(parsed);
    self->op = Py_NewRef(op);
    self->datatype = Py_NewRef(datatype);
    self->dtype = Py_NewRef(dtype);
    for (Py_ssize_t i = 0; i < MIN(PyTuple_GET_SIZE(bound), 4); i++)
        self->args[i] = Py_NewRef(PyTuple_GET_ITEM(bound, i));
    return (PyObject *)self;
}

static void call_dealloc(Call *self)
{
    PyObject *owned[] = {(PyObject *)self->table, self->comm, self->chain, self->args[0], self->args[1],
                         self->args[2], self->args[3], self->op, self->datatype, self->dtype, self->served_by,
                         self->algorithm, self->parsed, self->operator};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(owned); i++)
        Py_XDECREF(owned[i]);
    for (int side = 0; side < 2; side++) {
        if (self->held[side].buf)
            PyBuffer_Release(&self->held[side]);
        else
            Py_XDECREF(self->held[side].obj); /* an array, held by reference alone */
        if (self->vectors[side])
            PyMem_Free(self->vectors[side]);
    }
    if (self->packings.items)
        packings_free(&self->packings);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *call_args(Call *self, void *unused)
{
    Py_ssize_t count = 0;
    while (count < 4 && self->args[count])
        count++;
    return PyTuple_Pack(count, self->args[0], self->args[1], self->args[2], self->args[3]);
}

static PyObject *method_pass_to(Call *self, PyObject *position)
{
    size_t index = PyLong_AsSize_t(position);
    return PyErr_Occurred() ? NULL : pass_to(self, MIN(index, (size_t)PyTuple_GET_SIZE(self->chain)));
}

static PyObject *numbers(const Py_ssize_t *values, Py_ssize_t count)
{
    PyObject *list = values ? PyList_New(count) : Py_NewRef(Py_None);
    for (Py_ssize_t i = 0; values && list && i < count; i++)
        PyList_SET_ITEM(list, i, PyLong_FromSsize_t(values[i]));
    return list;
}

/* The input or the result as the fields of engine.staging.Dense, if it is known to need no packing. */
static PyObject *method_as_it_lies(Call *self, PyObject *side)
{
    const mpicoll_buffer *b = side == Py_True ? &self->public.result : &self->public.input;
    if (!self->laid_out || self->packings.count)
        Py_RETURN_NONE;
    return Py_BuildValue("nnnNN", (Py_ssize_t)b->address, b->blocks, b->nbytes, numbers(b->sizes, b->blocks),
                         numbers(b->offsets, b->blocks));
}

static PyObject *method_dispatch(Call *self, PyObject *unused) { return call_dispatch(self); }

PyTypeObject CallType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mpicoll.engine._core.CallBase",
    .tp_basicsize = sizeof(Call),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = call_new,
    .tp_dealloc = (destructor)call_dealloc,
    .tp_getset = (PyGetSetDef[]){{"args", (getter)call_args}, {NULL}},
    .tp_methods = (PyMethodDef[]){
        {"_pass_to", (PyCFunction)method_pass_to, METH_O},
        {"_as_it_lies", (PyCFunction)method_as_it_lies, METH_O},
        {"_dispatch", (PyCFunction)method_dispatch, METH_NOARGS},
        {NULL},
    },
    .tp_members = (PyMemberDef[]){
        {"comm", T_OBJECT, offsetof(Call, comm), READONLY},
        {"in_place", T_BOOL, offsetof(Call, public.in_place), READONLY},
        {"nonblocking", T_BOOL, offsetof(Call, public.nonblocking), READONLY},
        {"nbytes", T_PYSSIZET, offsetof(Call, public.nbytes), READONLY},
        {"op", T_OBJECT, offsetof(Call, op), READONLY},
        {"datatype", T_OBJECT, offsetof(Call, datatype), READONLY},
        {"dtype", T_OBJECT, offsetof(Call, dtype), READONLY},
        {"served_by", T_OBJECT, offsetof(Call, served_by), READONLY},
        {"algorithm", T_OBJECT, offsetof(Call, algorithm)},
        {"_table", T_OBJECT, offsetof(Call, table), READONLY},
        {"_slot", T_INT, offsetof(Call, slot), READONLY},
        {"_root", T_INT, offsetof(Call, public.root), READONLY},
        {"_order", T_INT, offsetof(Call, public.order), READONLY},
        {"_chain", T_OBJECT, offsetof(Call, chain), READONLY},
        {"_position", T_PYSSIZET, offsetof(Call, position), READONLY},
        {"_result_lent", T_BOOL, offsetof(Call, result_lent)},
        {"_parsed", T_OBJECT, offsetof(Call, parsed)},
        {NULL},
    },
};
