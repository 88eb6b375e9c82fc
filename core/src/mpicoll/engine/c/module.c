/* The module mpicoll.engine._core. */
#include "core.h"

static const mpicoll_api api = {
    .version = MPICOLL_API_VERSION,
    .call_type = &CallType,
    .prepare = call_prepare,
    .hand_down = call_hand_down,
    .name_algorithm = call_name_algorithm,
    .reduce = call_reduce,
    .take_scratch = take_scratch,
    .give_scratch = give_scratch,
    .pause = waiter_pause,
    .release = waiter_release,
    .resume = waiter_resume,
};

static PyObject *kernel(PyObject *module, PyObject *args)
{
    const char *element;
    unsigned char operator;
    if (!PyArg_ParseTuple(args, "sb", &element, &operator))
        return NULL;
    return PyLong_FromVoidPtr(operator < OPERATORS ? (void *)kernels_for(element)[operator] : NULL);
}

static PyObject *set_crowded(PyObject *module, PyObject *unused)
{
    mpi.crowded = true;
    Py_RETURN_NONE;
}

static PyObject *set_message_limit(PyObject *module, PyObject *limit)
{
    return PyArg_Parse(limit, "n", &mpi.message_limit) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *wait_handle(PyObject *module, PyObject *address)
{
    Handle *request = PyLong_AsVoidPtr(address);
    if (!request)
        return NULL;
    mpicoll_waiter waiter = {0};
    Status status;
    int done = 0, error, interrupted = 0;
    waiter_release(&waiter);
    while (!(error = mpi.Test(request, &done, &status)) && !done && !(interrupted = waiter_pause(&waiter)))
        continue;
    waiter_resume(&waiter);
    return interrupted ? NULL : error ? library_raise(error) : Py_NewRef(Py_None);
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "mpicoll.engine._core",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){
        {"bind_library", library_bind, METH_VARARGS},
        {"learn_arguments", arguments_learn, METH_VARARGS},
        {"learn_ompio", ompio_learn, METH_VARARGS},
        {"learn_types", types_learn, METH_VARARGS},
        {"forget_types", types_forget, METH_NOARGS},
        {"setup_progress", runs_setup, METH_VARARGS},
        {"stop_progress", threads_stop, METH_NOARGS},
        {"pending", runs_pending, METH_NOARGS},
        {"join", run_join, METH_VARARGS},
        {"wait", wait_handle, METH_O},
        {"kernel", kernel, METH_VARARGS},
        {"set_message_limit", set_message_limit, METH_O},
        {"set_crowded", set_crowded, METH_NOARGS},
        {NULL},
    },
};

PyMODINIT_FUNC PyInit__core(void)
{
    PyTypeObject *types[] = {&ChannelType, &TableType, &CallType, &MethodType, &ScheduledType, &ProgramType, &RunType};
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < Py_ARRAY_LENGTH(types); i++)
        if (PyModule_AddType(module, types[i]) < 0)
            Py_CLEAR(module);
    if (module && PyModule_AddObject(module, "api", PyCapsule_New((void *)&api, MPICOLL_API_CAPSULE, NULL)) < 0)
        Py_CLEAR(module);
    return module;
}
