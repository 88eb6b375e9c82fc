/* The part of engine.channel.Channel that the executor reads. */
#include "core.h"

static int channel_init(Channel *self, PyObject *args, PyObject *keywords)
{
    unsigned long long wire;
    if (!PyArg_ParseTuple(args, "Kiy*y*", &wire, &self->tag, &self->ranks, &self->tags))
        return -1;
    self->wire = wire;
    self->sent = PyMem_Calloc(self->ranks.len / sizeof(int) + 1, 1);
    return self->sent ? 0 : (PyErr_NoMemory(), -1);
}

static void channel_dealloc(Channel *self)
{
    PyBuffer_Release(&self->ranks);
    PyBuffer_Release(&self->tags);
    PyMem_Free(self->sent);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *channel_running(Channel *self, void *unused)
{
    for (int track = 0; track < TRACKS; track++)
        if (atomic_load(&self->last[track]))
            Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}

PyTypeObject ChannelType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mpicoll.engine._core.ChannelBase",
    .tp_basicsize = sizeof(Channel),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)channel_init,
    .tp_dealloc = (destructor)channel_dealloc,
    .tp_getset = (PyGetSetDef[]){{"running", (getter)channel_running}, {NULL}},
    .tp_members = (PyMemberDef[]){{"calls", T_UINT, offsetof(Channel, calls)}, {NULL}},
};
