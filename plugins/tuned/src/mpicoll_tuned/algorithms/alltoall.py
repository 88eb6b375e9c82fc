"""Alltoall."""

from mpicoll.schedule import TWO_RANKS, Schedule, algorithm, phases


@algorithm("alltoall")
def linear(s: Schedule) -> None:
    """Post every receive, then every send: one step of p-1 messages, n bytes."""
    phases.linear_alltoall(s)


@algorithm("alltoall")
def pairwise(s: Schedule) -> None:
    """At step k, send to the rank k above and receive from the rank k below: p-1 steps, n bytes."""
    linear_sync(s, max_requests=1)


@algorithm("alltoall")
def modified_bruck(s: Schedule) -> None:
    """A block that must travel k ranks makes one hop for each bit of k: log p steps of n/2 bytes."""
    outgoing, spare = s.input.split(s.size), s.scratch(s.result).split(s.size)
    place = [outgoing[s.rank + k] for k in range(s.size)]
    for hop in phases.distances(s.size):
        moving = [k for k in range(s.size) if k & hop]
        s.send(phases.joined(place[k] for k in moving), to=s.rank + hop)
        for k in moving:  # alternate between two buffers, so that the last hop lands in the result
            hops_left = (k // hop).bit_count() - 1
            place[k] = (spare if hops_left % 2 else s.blocks)[s.rank - k]
        s.recv(phases.joined(place[k] for k in moving), source=s.rank - hop)


@algorithm("alltoall")
def linear_sync(s: Schedule, *, max_requests: int = 0) -> None:
    """Keep no more than `max_requests` sends and as many receives in flight: p-1 messages, n bytes."""
    outgoing = s.input.split(s.size)
    for step in range(1, s.size):
        if max_requests:
            s.wait(in_flight=2 * (max_requests - 1))
        s.recv(s.blocks[s.rank - step], source=s.rank - step)
        s.send(outgoing[s.rank + step], to=s.rank + step)


@algorithm("alltoall", needs=TWO_RANKS)
def two_proc(s: Schedule, *, segment: int = 0) -> None:
    """Swap blocks: one step, n/2 bytes."""
    with s.pipeline(segment):
        s.send(s.input.split(2)[s.right], to=s.right)
        s.recv(s.blocks[s.left], source=s.left)
    s.wait()  # before our own block is copied
