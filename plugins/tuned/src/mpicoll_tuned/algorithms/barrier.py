"""Barrier."""

from mpicoll.schedule import TWO_RANKS, Schedule, algorithm, phases, trees


@algorithm("barrier")
def linear(s: Schedule) -> None:
    """Every rank reports to rank 0, which then releases each: 2(p-1) messages."""
    phases.tree_barrier(s, trees.flat(s.rank, s.size))


@algorithm("barrier")
def double_ring(s: Schedule) -> None:
    """A token goes round once to count the ranks in, and again to let them out: 2p steps."""
    for _lap in range(2 if s.size > 1 else 0):
        if s.rank > 0:
            s.wait_for(s.left)
        s.notify(s.right)
        if s.rank == 0:
            s.wait_for(s.left)


@algorithm("barrier")
def recursive_doubling(s: Schedule) -> None:
    """Swap signals at distance 1, 2, 4...: log p steps, and two for the ranks beyond a power of two."""
    power = 1 << (s.size.bit_length() - 1)
    if s.rank >= power:
        s.notify(s.rank - power)
        s.wait_for(s.rank - power)
        return
    guests = range(s.rank + power, s.size, power)  # none or one
    s.wait_for(*guests)
    for distance in phases.distances(power):
        s.notify(s.rank ^ distance)
        s.wait_for(s.rank ^ distance)
    for guest in guests:
        s.notify(guest)


@algorithm("barrier")
def bruck(s: Schedule) -> None:
    """Signal the rank 1, 2, 4... above, and wait for the one as far below: log p steps for any p."""
    phases.dissemination_barrier(s)


@algorithm("barrier", needs=TWO_RANKS)
def two_proc(s: Schedule) -> None:
    """Swap signals: one step."""
    s.notify(s.right)
    s.wait_for(s.left)


@algorithm("barrier")
def tree(s: Schedule) -> None:
    """Signal up a binomial tree and back down: 2 log p steps, but only 2(p-1) messages in all."""
    phases.tree_barrier(s, trees.binomial(s.rank, s.size))
