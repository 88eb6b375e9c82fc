/* A program as a slot: it runs a blocking call to its end, and starts a non-blocking one. */
#include "core.h"

static PyObject *run_to_the_end(Program *self, Call *call)
{
    Execution x;
    if (execution_open(&x, self, call) < 0)
        return NULL;
    mpicoll_waiter waiter = {0};
    waiter_release(&waiter);
    for (Advance advance = STUCK; advance != FINISHED;) {
        advance = atomic_load(&x.channel->last[x.track]) ? STUCK : execution_advance(&x);
        if (advance == MOVED) {
            waiter.polls = 0;
        } else if (advance == STUCK && waiter_pause(&waiter) < 0) {
            waiter_resume(&waiter);
            Py_INCREF(call); /* interrupted with messages in flight: their memory must stay for ever */
            return NULL;
        }
    }
    execution_close(&x);
    waiter_resume(&waiter);
    return x.error ? library_raise(x.error) : Py_NewRef(Py_None);
}

static PyObject *program_call(Program *self, PyObject *const *args, size_t nargsf, PyObject *keywords)
{
    Call *call = only_call(args, nargsf, keywords);
    if (!call || call_prepare(&call->public) < 0)
        return NULL;
    return call->public.nonblocking ? run_start(self, call) : run_to_the_end(self, call);
}

static PyObject *program_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *code;
    Py_ssize_t steps, areas, slots, lanes;
    if (!PyArg_ParseTuple(args, "Snnnn", &code, &steps, &areas, &slots, &lanes))
        return NULL;
    Program *self = (Program *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->vectorcall = (vectorcallfunc)program_call;
    self->code = Py_NewRef(code);
    self->steps = (const Step *)PyBytes_AS_STRING(code);
    self->areas = (const Span *)(self->steps + steps);
    self->spans = self->areas + areas;
    self->step_count = steps;
    self->area_count = areas;
    self->slots = slots;
    self->lanes = lanes;
    return (PyObject *)self;
}

static void program_dealloc(Program *self)
{
    Py_XDECREF(self->code);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ProgramType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "mpicoll.engine._core.Program",
    .tp_basicsize = sizeof(Program),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = program_new,
    .tp_dealloc = (destructor)program_dealloc,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Program, vectorcall),
};
