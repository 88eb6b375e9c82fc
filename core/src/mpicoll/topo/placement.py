"""From a component's map to a communicator whose ranks stand in that order."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

from mpi4py import MPI

from ..mca import ComponentError
from .errors import together


def kept_ranks(comm: MPI.Comm, count: int) -> list[int]:
    return [*range(count)] + [MPI.UNDEFINED] * (comm.size - count)


def mapped_ranks(comm: MPI.Comm, count: int, new_rank: Callable[[], int], who: str) -> list[int]:
    """Every rank's new rank. A map that leaves a place empty would hang the library, so it is refused."""
    ranks = cast(list[int], together(comm, lambda: operator.index(new_rank()))[1])
    if sorted(rank for rank in ranks if rank != MPI.UNDEFINED) != list(range(count)):
        shown = ", ".join("UNDEFINED" if rank == MPI.UNDEFINED else str(rank) for rank in ranks[:32])
        raise ComponentError(
            f"{who} must give each of the ranks 0 to {count - 1} to one process and MPI.UNDEFINED to the "
            f"others, but it gave {shown}{', ...' if len(ranks) > 32 else ''}"
        )
    return ranks


@contextmanager
def in_order(comm: MPI.Intracomm, ranks: list[int]) -> Iterator[MPI.Intracomm]:
    """A stock communicator in which the processes have these ranks; a null one for those that have none.

    The library's constructors must not see those: MPICH 5.0 would leave them in the new communicator's group.
    """
    stock = MPI.Intracomm(comm)
    if ranks == list(range(comm.size)):
        yield stock
        return
    rank = ranks[comm.rank]
    ordered = MPI.Intracomm(stock.Split(MPI.UNDEFINED if rank == MPI.UNDEFINED else 0, rank))
    try:
        yield ordered
    finally:
        ordered.free()
