/* The parts of post.h that are off the fast path. */
#include "post.h"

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

/* Scratch from which, and to which, the kernel copies `remote` at full speed. */
static char *detour_for(sm_port *port, uint64_t remote)
{
    return port->lease->scratch->detour + (remote + 2048) % 4096;
}

void pull(sm_port *port, int peer, uint64_t remote, char *local, size_t nbytes)
{
    char *detour = string_copy_stalls((uintptr_t)local, remote) ? detour_for(port, remote) : NULL;
    for (size_t at = 0, piece; at < nbytes; at += piece) {
        piece = detour ? Py_MIN(nbytes - at, SCRATCH_BYTES) : nbytes;
        if (read_process(port->peers[peer].pid, remote + at, detour ? detour : local, piece) < 0)
            fail(port, FAULT_COPY, peer);
        if (detour)
            copy_bytes(local + at, detour, piece);
    }
}

void push(sm_port *port, int peer, uint64_t remote, const char *local, size_t nbytes)
{
    char *detour = string_copy_stalls(remote, (uintptr_t)local) ? detour_for(port, remote) : NULL;
    for (size_t at = 0, piece; at < nbytes; at += piece) {
        piece = detour ? Py_MIN(nbytes - at, SCRATCH_BYTES) : nbytes;
        if (detour)
            copy_bytes(detour, local + at, piece);
        if (write_process(port->peers[peer].pid, remote + at, detour ? detour : local, piece) < 0)
            fail(port, FAULT_COPY, peer);
    }
}
