"""The lower-case methods of the communicator classes."""

from __future__ import annotations

from typing import Any

from mpi4py import MPI

from ..collectives import METHODS, table_of
from . import moving, reducing
from .parcels import OWN_PICKLER, Pickler

_picklers = Pickler(MPI.pickle), OWN_PICKLER  # for the program, and for modules


class ObjectCalls:
    __slots__ = ()

    def barrier(self) -> None:
        """Barrier synchronization."""
        METHODS["barrier"](self)

    def bcast(self: Any, obj: Any, root: int = 0) -> Any:
        """Broadcast."""
        if table := table_of(self):
            return moving.bcast(self, table.group, _picklers[table.is_view], obj, root)
        return MPI.Comm.bcast(self, obj, root)

    def gather(self: Any, sendobj: Any, root: int = 0) -> Any:
        """Gather."""
        if table := table_of(self):
            return moving.gather(self, table.group, _picklers[table.is_view], sendobj, root)
        return MPI.Comm.gather(self, sendobj, root)

    def scatter(self: Any, sendobj: Any, root: int = 0) -> Any:
        """Scatter."""
        if table := table_of(self):
            return moving.scatter(self, table.group, _picklers[table.is_view], sendobj, root)
        return MPI.Comm.scatter(self, sendobj, root)

    def allgather(self: Any, sendobj: Any) -> Any:
        """Gather to All."""
        if table := table_of(self):
            return moving.allgather(self, table.group, _picklers[table.is_view], sendobj)
        return MPI.Comm.allgather(self, sendobj)

    def alltoall(self: Any, sendobj: Any) -> Any:
        """All to All Scatter/Gather."""
        if table := table_of(self):
            return moving.alltoall(self, table.group, _picklers[table.is_view], sendobj)
        return MPI.Comm.alltoall(self, sendobj)

    def reduce(self: Any, sendobj: Any, op: Any = MPI.SUM, root: int = 0) -> Any:
        """Reduce to Root."""
        if table := table_of(self):
            return reducing.reduce(self, table, _picklers[table.is_view], sendobj, op, root)
        return MPI.Comm.reduce(self, sendobj, op, root)

    def allreduce(self: Any, sendobj: Any, op: Any = MPI.SUM) -> Any:
        """Reduce to All."""
        if table := table_of(self):
            return reducing.allreduce(self, table, _picklers[table.is_view], sendobj, op)
        return MPI.Comm.allreduce(self, sendobj, op)


class ScanningObjectCalls:
    __slots__ = ()

    def scan(self: Any, sendobj: Any, op: Any = MPI.SUM) -> Any:
        """Inclusive Scan."""
        if table := table_of(self):
            return reducing.scan(self, table, _picklers[table.is_view], sendobj, op, inclusive=True)
        return MPI.Intracomm.scan(self, sendobj, op)

    def exscan(self: Any, sendobj: Any, op: Any = MPI.SUM) -> Any:
        """Exclusive Scan."""
        if table := table_of(self):
            return reducing.scan(self, table, _picklers[table.is_view], sendobj, op, inclusive=False)
        return MPI.Intracomm.exscan(self, sendobj, op)


class NeighborObjectCalls:
    __slots__ = ()

    def neighbor_allgather(self: Any, sendobj: Any) -> Any:
        """Neighbor Gather to All."""
        if table := table_of(self):
            return moving.neighbor_allgather(self, table.group, _picklers[table.is_view], sendobj)
        return MPI.Topocomm.neighbor_allgather(self, sendobj)

    def neighbor_alltoall(self: Any, sendobj: Any) -> Any:
        """Neighbor All to All."""
        if table := table_of(self):
            return moving.neighbor_alltoall(self, table.group, _picklers[table.is_view], sendobj)
        return MPI.Topocomm.neighbor_alltoall(self, sendobj)
