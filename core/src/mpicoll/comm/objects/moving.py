"""The calls that move objects: one collective of cells, then one of bodies unless all know of none."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from mpi4py import MPI

from ..collectives import METHODS, table_of
from . import peers
from .parcels import (
    CELL,
    EMPTY_CELL,
    FLAGS,
    NO_BODY,
    NO_PARCEL,
    PICKLERS,
    Pickler,
    as_vector,
    room_for,
    streams_reader,
)

# Not through `self`: like mpi4py's, these calls bypass what a subclass overrides.
Barrier, Bcast, Gather = METHODS["barrier"], METHODS["bcast"], METHODS["gather"]
Scatter, Scatterv = METHODS["scatter"], METHODS["scatterv"]
Allgather, Allgatherv = METHODS["allgather"], METHODS["allgatherv"]
Alltoall, Alltoallv = METHODS["alltoall"], METHODS["alltoallv"]


def _fetch(pickler: Pickler, arrived: bytearray, move: Callable[[Any], None]) -> list[Any]:
    cells = list(CELL.iter_unpack(arrived))
    bodies = list(map(room_for, cells))
    move(as_vector(bodies))
    return list(map(pickler.unpack, cells, bodies))


class MovingCalls:
    __slots__ = ()

    def barrier(self) -> None:
        """Barrier synchronization."""
        Barrier(self)

    def bcast(self: Any, obj: Any, root: int = 0) -> Any:
        """Broadcast."""
        if (table := table_of(self)) is None:
            return MPI.Comm.bcast(self, obj, root)
        pickler, inter = PICKLERS[table.is_view], table.group.remote_size
        if root == table.as_root:
            parcel = packed, body = pickler.pack(obj)
            Bcast(self, packed, root)
            if inter or body is not NO_BODY:
                Bcast(self, body, root)
            return None if inter else obj if pickler.is_own_copy(obj) else pickler.copy(parcel)
        arrived = bytearray(EMPTY_CELL)
        Bcast(self, arrived, root)
        cell = CELL.unpack(arrived)
        if not inter and not cell[1]:
            return pickler.loads(cell[3])
        Bcast(self, body := room_for(cell), root)
        return pickler.unpack(cell, body)

    def gather(self: Any, sendobj: Any, root: int = 0) -> Any:
        """Gather to Root."""
        if (table := table_of(self)) is None:
            return MPI.Comm.gather(self, sendobj, root)
        pickler = PICKLERS[table.is_view]
        if root != table.as_root:
            packed, body = NO_PARCEL if root < 0 else pickler.pack(sendobj)
            Gather(self, packed, None, root)
            if body is not NO_BODY:
                peers.send(table.channel, (body,), int(root))
            return None
        own = None if root < 0 or pickler.is_own_copy(sendobj) else pickler.pack(sendobj)
        Gather(self, EMPTY_CELL, arrived := bytearray(EMPTY_CELL * table.peers), root)
        if 1 in arrived[FLAGS]:
            items = peers.exchange(table.channel, pickler, (), CELL.iter_unpack(arrived))
        else:
            items = []
            for stream in streams_reader(table.peers)(arrived):
                items.append(pickler.loads(stream) if stream else None)
        if root >= 0:
            items[int(root)] = pickler.copy(own) if own else sendobj
        return items

    def scatter(self: Any, sendobj: Any, root: int = 0) -> Any:
        """Scatter."""
        if (table := table_of(self)) is None:
            return MPI.Comm.scatter(self, sendobj, root)
        pickler, arrived = PICKLERS[table.is_view], bytearray(EMPTY_CELL)
        packed, bodies = pickler.pack_each(sendobj, table.peers) if root == table.as_root else (None, ())
        Scatter(self, packed, arrived, root)
        cell = CELL.unpack(arrived)
        if table.group.remote_size:
            peers.exchange(table.channel, pickler, bodies, ())
            return None if root < 0 else peers.receive_body(table.channel, pickler, cell, int(root))
        if not cell[2]:
            return pickler.loads(cell[3])
        Scatterv(self, as_vector(bodies), body := room_for(cell), root)
        return pickler.unpack(cell, body)

    def allgather(self: Any, sendobj: Any) -> Any:
        """Gather to All."""
        if (table := table_of(self)) is None:
            return MPI.Comm.allgather(self, sendobj)
        pickler = PICKLERS[table.is_view]
        packed, body = pickler.pack(sendobj)
        Allgather(self, packed, arrived := bytearray(EMPTY_CELL * table.peers))
        if body is NO_BODY and 1 not in arrived[FLAGS]:
            return list(map(pickler.loads, streams_reader(table.peers)(arrived)))
        if table.group.remote_size:
            return peers.exchange(table.channel, pickler, [body] * table.peers, CELL.iter_unpack(arrived))
        return _fetch(pickler, arrived, partial(Allgatherv, self, body))

    def alltoall(self: Any, sendobj: Any) -> Any:
        """All to All Scatter/Gather."""
        if (table := table_of(self)) is None:
            return MPI.Comm.alltoall(self, sendobj)
        pickler = PICKLERS[table.is_view]
        packed, bodies = pickler.pack_each(sendobj, table.peers)
        Alltoall(self, packed, arrived := bytearray(packed))
        if table.group.remote_size:
            return peers.exchange(table.channel, pickler, bodies, CELL.iter_unpack(arrived))
        if 1 not in arrived[FLAGS]:
            return list(map(pickler.loads, streams_reader(table.peers)(arrived)))
        return _fetch(pickler, arrived, partial(Alltoallv, self, as_vector(bodies)))


def _with_neighbors(
    comm: Any, sources: int, pickler: Pickler, slot: str, cells: bytes, bodies: Any
) -> list[Any]:
    arrived = bytearray(EMPTY_CELL * sources)
    METHODS[slot](comm, [cells, CELL.size, MPI.BYTE], [arrived, CELL.size, MPI.BYTE])
    return _fetch(pickler, arrived, partial(METHODS[f"{slot}v"], comm, bodies))


class NeighborCalls:
    __slots__ = ()

    def neighbor_allgather(self: Any, sendobj: Any) -> Any:
        """Neighbor Gather to All."""
        if (table := table_of(self)) is None:
            return MPI.Topocomm.neighbor_allgather(self, sendobj)
        pickler = PICKLERS[table.is_view]
        return _with_neighbors(
            self, len(table.group.sources), pickler, "neighbor_allgather", *pickler.pack(sendobj)
        )

    def neighbor_alltoall(self: Any, sendobj: Any) -> Any:
        """Neighbor All to All."""
        if (table := table_of(self)) is None:
            return MPI.Topocomm.neighbor_alltoall(self, sendobj)
        pickler, group = PICKLERS[table.is_view], table.group
        cells, bodies = pickler.pack_each(sendobj, len(group.destinations))
        return _with_neighbors(
            self, len(group.sources), pickler, "neighbor_alltoall", cells, as_vector(bodies)
        )
