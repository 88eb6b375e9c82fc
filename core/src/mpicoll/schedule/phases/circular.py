"""Phases in which every rank does the same, turned by its rank. They suit any number of ranks."""

from ..builder import Schedule
from .basics import distances


def linear_allgather(s: Schedule) -> None:
    """Every rank sends its block to every other, all at once."""
    for step in range(1, s.size):
        s.recv(s.blocks[s.rank - step], source=s.rank - step)
    for step in range(1, s.size):
        s.send(s.blocks[s.rank], to=s.rank + step)


def bruck_allgather(s: Schedule, radix: int = 2) -> None:
    """Each step multiplies the run of blocks that a rank holds, from its own upwards, by the radix."""
    held, radix = 1, max(radix, 2)
    while held < s.size:
        for offset in range(held, min(held * radix, s.size), held):
            count, source = min(held, s.size - offset), s.rank + offset
            s.send(s.blocks[s.rank : s.rank + count], to=s.rank - offset)
            s.recv(s.blocks[source : source + count], source)
        held *= radix


def linear_alltoall(s: Schedule) -> None:
    """Post every receive, then every send."""
    outgoing = s.input.split(s.size)
    for step in range(1, s.size):
        s.recv(s.blocks[s.rank - step], source=s.rank - step)
    for step in range(1, s.size):
        s.send(outgoing[s.rank + step], to=s.rank + step)


def dissemination_barrier(s: Schedule) -> None:
    """After step k, a rank has heard from the 2^k ranks below it."""
    for distance in distances(s.size):
        s.notify(s.rank + distance)
        s.wait_for(s.rank - distance)


def ring_reduce_scatter(s: Schedule) -> None:
    """Each block goes round the ring, gathering its sum out of rank order, and ends at its own rank."""
    for step in range(1, s.size):
        s.send(s.blocks[s.rank - step], to=s.right)
        s.recv_reduce(s.blocks[s.rank - step - 1], source=s.left)


def ring_allgather(s: Schedule) -> None:
    """Each block goes round the ring, from its own rank."""
    for step in range(s.size - 1):
        s.send(s.blocks[s.rank - step], to=s.right)
        s.recv(s.blocks[s.rank - step - 1], source=s.left)


def _skips(size: int) -> list[tuple[int, int]]:
    """(skip, blocks that move): the skip is p halved again and again, rounding up."""
    steps = []
    while size > 1:
        steps.append(((size + 1) // 2, size // 2))
        size -= size // 2
    return steps


def circulant_reduce_scatter(s: Schedule) -> None:
    """Träff's: hand the far half of the open blocks, counted from our own, to the rank where it starts.

    Takes ceil(log p) steps and moves p-1 blocks, for any p. Does not keep rank order.
    """
    for skip, count in _skips(s.size):
        s.send(s.blocks[s.rank + skip : s.rank + skip + count], to=s.rank + skip)
        s.recv_reduce(s.blocks[s.rank : s.rank + count], source=s.rank - skip)


def circulant_allgather(s: Schedule) -> None:
    """Replay `circulant_reduce_scatter` backwards."""
    for skip, count in reversed(_skips(s.size)):
        s.send(s.blocks[s.rank : s.rank + count], to=s.rank - skip)
        s.recv(s.blocks[s.rank + skip : s.rank + skip + count], source=s.rank + skip)
