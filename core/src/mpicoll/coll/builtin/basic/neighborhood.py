"""Neighbourhood collectives: one message along each edge."""

from __future__ import annotations

from collections.abc import Sequence

from ....schedule import COLLECTIVES, Region, Schedule, algorithm


def _exchange(s: Schedule, outgoing: Sequence[Region]) -> None:
    # On a grid, what goes down a dimension arrives from above. Receiving from above first makes the blocks
    # match even when both neighbours are one rank.
    for block in range(len(s.sources)):
        block ^= s.cartesian
        if (source := s.sources[block]) is not None:
            s.recv(s.blocks[block], source)
    for region, to in zip(outgoing, s.destinations, strict=True):
        if to is not None:
            s.send(region, to)


def allgather(s: Schedule) -> None:
    """Send the input to every destination."""
    _exchange(s, [s.input] * len(s.destinations))


def alltoall(s: Schedule) -> None:
    """Send each destination its block."""
    _exchange(s, list(s.input.split(len(s.destinations))))


ALGORITHMS = [
    algorithm(name, name="linear")(alltoall if form.splits_input else allgather)
    for name, form in COLLECTIVES.items()
    if form.neighborhood
]
