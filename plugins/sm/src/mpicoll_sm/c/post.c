/* The parts of post.h that are off the fast path. */
#include "post.h"

#include "copy.h"

void fail(sm_port *port, sm_fault fault, int culprit)
{
    port->fault = fault;
    port->culprit = culprit;
    port->error_number = errno;
    longjmp(port->escape, 1);
}

uint64_t await_done(sm_port *port, int peer, uint64_t step)
{
    uint64_t done;
    while ((done = atomic_load_explicit(&port->peers[peer].lane->done, memory_order_acquire)) < step)
        pause_or_fail(port);
    port->waiter.polls = 0;
    return done;
}

void advance_horizon(sm_port *port, uint64_t step)
{
    uint64_t horizon = UINT64_MAX;
    for (int distance = 1; distance < port->size; distance++) {
        uint64_t done = await_done(port, rank_after(port, distance), step);
        horizon = Py_MIN(horizon, done);
    }
    port->horizon = horizon;
}

void pull(sm_port *port, int peer, uint64_t remote, void *local, size_t nbytes)
{
    if (read_process(port->peers[peer].pid, remote, local, nbytes) < 0)
        fail(port, FAULT_COPY, peer);
}

void push(sm_port *port, int peer, uint64_t remote, const void *local, size_t nbytes)
{
    if (write_process(port->peers[peer].pid, remote, local, nbytes) < 0)
        fail(port, FAULT_COPY, peer);
}
