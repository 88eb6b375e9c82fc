/* A communicator's collective method: binds the common call's arguments, and leaves the rest to Python. */
#include "core.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *dict, *general, *names, *defaults, *table_name;
    PyTypeObject *call_type;
    int slot;
    Form form;
} Method;

static bool bind(Method *self, Call *call, PyObject *const *args, Py_ssize_t given, PyObject *keywords)
{
    Py_ssize_t count = PyTuple_GET_SIZE(self->names), required = count - PyTuple_GET_SIZE(self->defaults);
    if (given > count)
        return false;
    for (Py_ssize_t i = 0; i < given; i++)
        call->args[i] = Py_NewRef(args[i]);
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        Py_ssize_t i = given;
        while (i < count && PyTuple_GET_ITEM(self->names, i) != PyTuple_GET_ITEM(keywords, k))
            i++; /* both are interned, unless the call was built at run time */
        if (i == count || call->args[i])
            return false;
        call->args[i] = Py_NewRef(args[given + k]);
    }
    for (Py_ssize_t i = given; i < count; i++)
        if (!call->args[i]) {
            if (i < required)
                return false;
            call->args[i] = Py_NewRef(PyTuple_GET_ITEM(self->defaults, i - required));
        }
    return true;
}

static Table *fast_table(Method *self, PyObject *comm)
{
    PyObject *table = PyObject_GetAttr(comm, self->table_name);
    if (table && PyObject_TypeCheck(table, &TableType) && ((Table *)table)->fast)
        return (Table *)table;
    Py_XDECREF(table);
    PyErr_Clear();
    return NULL;
}

static PyObject *chain_of(Table *table, int slot)
{
    PyObject *chain = PyList_GetItem(table->chains, slot);
    return chain != Py_None ? Py_XNewRef(chain) : PyObject_CallMethod((PyObject *)table, "chain", "i", slot);
}

static PyObject *method_call(Method *self, PyObject *const *args, size_t nargsf, PyObject *keywords)
{
    Py_ssize_t given = PyVectorcall_NARGS(nargsf);
    Table *table = given ? fast_table(self, args[0]) : NULL;
    if (table) {
        Call *call = (Call *)self->call_type->tp_alloc(self->call_type, 0);
        if (!call) {
            Py_DECREF(table);
            return NULL;
        }
        call->table = table;
        call->comm = Py_NewRef(args[0]);
        call->slot = self->slot;
        call->public.collective = self->slot % MPICOLL_COLLECTIVES;
        call->public.nonblocking = self->slot >= MPICOLL_COLLECTIVES;
        if (bind(self, call, args + 1, given - 1, keywords) && read_arguments(call, &self->form)) {
            call->laid_out = true;
            call->chain = chain_of(table, self->slot);
            PyObject *result = call->chain ? call_dispatch(call) : NULL;
            Py_DECREF(call);
            return result;
        }
        if (PyErr_ExceptionMatches(PyExc_Exception)) /* but not Ctrl-C, if the reader was asking Python */
            PyErr_Clear();
        Py_DECREF(call);
        if (PyErr_Occurred())
            return NULL;
    }
    return PyObject_Vectorcall(self->general, args, nargsf, keywords);
}

static PyObject *method_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    Method m = {0};
    Form *f = &m.form;
    if (!PyArg_ParseTuple(args, "OO!iO!O!(pppppp)", &m.general, &PyType_Type, &m.call_type, &m.slot,
                          &PyTuple_Type, &m.names, &PyTuple_Type, &m.defaults, &f->rooted, &f->reduces,
                          &f->splits_input, &f->splits_result, &f->displaced, &f->neighborhood))
        return NULL;
    Method *self = (Method *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    m.ob_base = self->ob_base;
    m.vectorcall = (vectorcallfunc)method_call;
    m.table_name = PyUnicode_InternFromString("_table");
    *self = m;
    Py_INCREF(m.general); /* methods live as long as their class, which is for ever */
    Py_INCREF(m.call_type);
    Py_INCREF(m.names);
    Py_INCREF(m.defaults);
    return m.table_name ? (PyObject *)self : NULL;
}

static PyObject *method_get(PyObject *self, PyObject *comm, PyObject *type)
{
    return comm && comm != Py_None ? PyMethod_New(self, comm) : Py_NewRef(self);
}

PyTypeObject MethodType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mpicoll.engine._core.Method",
    .tp_basicsize = sizeof(Method),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_new = method_new,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Method, vectorcall),
    .tp_descr_get = method_get,
    .tp_dictoffset = offsetof(Method, dict),
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict}, {NULL}},
};
