/* What the reader of arguments knows of mpi4py's Datatype objects. engine/datatypes.py tells it. */
#include "core.h"

#define PLACES 512
static Type predefined[PLACES], derived[PLACES]; /* both hashed by the object's address */
static const Type *by_code[128];
static PyTypeObject *datatype_class;
static PyObject *describe;

static size_t place_of(PyObject *datatype) { return (uintptr_t)datatype / 16 % PLACES; }

static Type *find_predefined(PyObject *datatype)
{
    size_t place = place_of(datatype);
    while (predefined[place].datatype && predefined[place].datatype != datatype)
        place = (place + 1) % PLACES;
    return &predefined[place];
}

/* An entry keeps its object alive, so no other can have that address; and Free would change the handle. */
static const Type *find_derived(PyObject *datatype)
{
    Type *entry = &derived[place_of(datatype)], fresh = {.handle = library_handle(handle_in(datatype))};
    if (entry->datatype == datatype && entry->handle == fresh.handle)
        return entry;
    int dense;
    PyObject *answer = PyObject_CallOneArg(describe, datatype);
    if (!answer || !PyArg_ParseTuple(answer, "nnpO", &fresh.size, &fresh.extent, &dense, &fresh.twin)) {
        Py_XDECREF(answer);
        return NULL;
    }
    fresh.dense = dense;
    fresh.datatype = Py_NewRef(datatype);
    Py_INCREF(fresh.twin);
    Py_DECREF(answer);
    Type old = *entry;
    *entry = fresh;
    Py_XDECREF(old.datatype);
    Py_XDECREF(old.twin);
    return entry->datatype == datatype ? entry : NULL; /* letting go may have run another thread */
}

const Type *type_of(PyObject *datatype, bool reduces)
{
    if (Py_TYPE(datatype) != datatype_class)
        return NULL;
    const Type *type = find_predefined(datatype);
    return type->datatype && (reduces || !type->padded) ? type : mpi.bound ? find_derived(datatype) : NULL;
}

const Type *type_by_code(char code) { return by_code[code & 127]; }

PyObject *types_learn(PyObject *module, PyObject *args)
{
    PyObject *known;
    if (!PyArg_ParseTuple(args, "O!O!O", &PyList_Type, &known, &PyType_Type, &datatype_class, &describe))
        return NULL;
    Py_INCREF(args); /* kept for ever */
    for (Py_ssize_t i = 0; i < MIN(PyList_GET_SIZE(known), PLACES / 2); i++) {
        Type type = {.dense = true};
        const char *element, *codes;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(known, i), "OOnnss", &type.datatype, &type.dtype, &type.size,
                              &type.extent, &element, &codes))
            return NULL;
        type.padded = type.size != type.extent;
        type.size = type.extent;
        type.kernels = kernels_for(element);
        Type *place = find_predefined(type.datatype);
        *place = type;
        for (; *codes; codes++)
            by_code[*codes & 127] = place;
    }
    Py_RETURN_NONE;
}

PyObject *types_forget(PyObject *module, PyObject *unused)
{
    for (Type *entry = derived; entry < derived + PLACES; entry++) {
        Py_CLEAR(entry->datatype);
        Py_CLEAR(entry->twin);
    }
    Py_RETURN_NONE;
}
