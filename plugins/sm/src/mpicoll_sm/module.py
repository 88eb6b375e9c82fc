"""The life of sm on one communicator."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING

from mpicoll import Module

from . import settings
from ._sm import Link
from .segments import attach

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

    def __init__(self, link: Link, below: MPI.Intracomm) -> None:
        # No more than this, since every Dup pays for it: the slots belong to the class.
        self.priority, self._link, self._below = settings.priority.value, link, below

    def enable(self, comm: MPI.Intracomm) -> bool:
        self._below = comm
        attached = attach(comm)
        if attached:
            self._link.open(attached.segments, attached.pids, comm)
        return attached is not None

    def duplicate(self, comm: MPI.Intracomm) -> SmModule:
        return SmModule(self._link.duplicate(comm), comm)

    def disable(self, comm: MPI.Intracomm) -> None:
        self._link.close()

    def ft_event(self, state: str) -> None:
        self._link.close()
        if state == "checkpoint":
            self._below.Barrier()  # a root may have been many calls ahead of its readers
        else:
            self.enable(self._below)


for _slot in SLOTS:
    setattr(SmModule, _slot, property(attrgetter("_link.serve")))
