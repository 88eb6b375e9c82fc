"""The life of sm on one communicator."""

from __future__ import annotations

from array import array
from functools import partial
from typing import TYPE_CHECKING

from mpicoll import Module

from . import settings
from ._sm import Link
from .segments import Attached, attach

if TYPE_CHECKING:
    from mpi4py import MPI

SLOTS = (
    *("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw", "barrier", "bcast"),
    *("gather", "gatherv", "scatter", "scatterv"),
    *("allreduce", "exscan", "reduce", "reduce_scatter", "reduce_scatter_block", "scan"),
)


class SmModule(Module):
    """Maps the ranks' segments when it is enabled. Its link takes a lane in them at the first call."""

    serial_fold = True

    def __init__(self, rank: int, size: int) -> None:
        self._place = rank, size
        self._link = Link(rank, size, settings.tree_degree.value)
        self._attached: Attached | None = None
        self.priority = settings.priority.value
        vars(self).update(dict.fromkeys(SLOTS, self._link.serve))

    def enable(self, comm: MPI.Intracomm) -> bool:
        self._open(comm, attach(comm))
        return self._attached is not None

    def duplicate(self, comm: MPI.Intracomm) -> SmModule:
        twin = SmModule(*self._place)
        twin._open(comm, self._attached)
        return twin

    def disable(self, comm: MPI.Intracomm) -> None:
        self._link.close()

    def ft_event(self, state: str) -> None:
        if state == "checkpoint":
            self._below.Barrier()  # a root may be many calls ahead of its readers
        self._link.close()
        self._attached = None
        if state != "checkpoint":
            self.enable(self._below)

    def _open(self, below: MPI.Intracomm, attached: Attached | None) -> None:
        self._below, self._attached = below, attached
        if attached is not None:
            self._link.open(*attached, partial(exchange_tickets, below, self._place[1]))


def exchange_tickets(below: MPI.Intracomm, size: int, ticket: int) -> array[int]:
    """Tell the others which lane this rank has taken, and learn theirs."""
    own = array("q", (ticket,))
    tickets = own * size
    below.Allgather(own, tickets)
    return tickets
