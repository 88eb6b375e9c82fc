"""The calls that move objects: one collective of cells, then one of bodies unless all know of none."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from ..collectives import METHODS, table_of
from . import peers
from .parcels import CELL, EMPTY_CELL, NO_BODY, PICKLERS, Cell, Pickler, as_vector, room_for

# Not through `self`: like mpi4py's, these calls bypass what a subclass overrides.
Barrier, Bcast, Gather, Scatter, Scatterv, Allgather, Allgatherv, Alltoall, Alltoallv = (
    METHODS[name]
    for name in (
        "barrier",
        "bcast",
        "gather",
        "scatter",
        "scatterv",
        "allgather",
        "allgatherv",
        "alltoall",
        "alltoallv",
    )
)


def _pack_each(
    pickler: Pickler, items: Iterable[Any] | None, count: int
) -> tuple[bytes, Sequence[np.ndarray]]:
    """Cells for several peers, each flagged if any has a body."""
    listed = [None] * count if items is None else list(items)
    if len(listed) != count:
        raise ValueError(f"expecting {count} items, got {len(listed)}")
    cells, bodies = zip(*map(pickler.pack, listed)) if listed else ((), ())
    if any(map(len, bodies)):
        cells = tuple(
            CELL.pack(size, frames, True, stream) for size, frames, _, stream in map(CELL.unpack, cells)
        )
    return b"".join(cells), bodies


def _fetch(pickler: Pickler, cells: Sequence[Cell], move: Callable[[Any], None]) -> list[Any]:
    bodies = [room_for(cell) for cell in cells]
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
            return None if inter else pickler.copy(parcel)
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
        pickler, inter = PICKLERS[table.is_view], table.group.remote_size
        parcel = packed, body = (EMPTY_CELL, NO_BODY) if inter and root < 0 else pickler.pack(sendobj)
        if root != table.as_root:
            Gather(self, packed, None, root)
            if body is not NO_BODY:
                peers.send(table.channel, (body,), int(root))
            return None
        arrived = bytearray(EMPTY_CELL * table.peers)
        Gather(self, packed, arrived, root)
        items = []
        for cell in CELL.iter_unpack(arrived):
            if not cell[1]:
                items.append(pickler.loads(cell[3]))
            elif len(items) == root:
                items.append(pickler.copy(parcel))
            else:
                items.append(peers.receive_body(table.channel, pickler, cell, len(items)))
        return items

    def scatter(self: Any, sendobj: Any, root: int = 0) -> Any:
        """Scatter."""
        if (table := table_of(self)) is None:
            return MPI.Comm.scatter(self, sendobj, root)
        pickler, arrived = PICKLERS[table.is_view], bytearray(EMPTY_CELL)
        packed, bodies = _pack_each(pickler, sendobj, table.peers) if root == table.as_root else (None, ())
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
        pickler, arrived = PICKLERS[table.is_view], bytearray(EMPTY_CELL * table.peers)
        packed, body = pickler.pack(sendobj)
        Allgather(self, packed, arrived)
        if table.group.remote_size:
            return peers.exchange(table.channel, pickler, [body] * table.peers, CELL.iter_unpack(arrived))
        _, frames, _, streams = zip(*CELL.iter_unpack(arrived))
        if not any(frames):
            return list(map(pickler.loads, streams))
        return _fetch(pickler, list(CELL.iter_unpack(arrived)), lambda room: Allgatherv(self, body, room))

    def alltoall(self: Any, sendobj: Any) -> Any:
        """All to All Scatter/Gather."""
        if (table := table_of(self)) is None:
            return MPI.Comm.alltoall(self, sendobj)
        pickler = PICKLERS[table.is_view]
        packed, bodies = _pack_each(pickler, sendobj, table.peers)
        Alltoall(self, packed, arrived := bytearray(packed))
        if table.group.remote_size:
            return peers.exchange(table.channel, pickler, bodies, CELL.iter_unpack(arrived))
        _, _, flags, streams = zip(*CELL.iter_unpack(arrived))
        if not any(flags):
            return list(map(pickler.loads, streams))
        cells = list(CELL.iter_unpack(arrived))
        return _fetch(pickler, cells, lambda room: Alltoallv(self, as_vector(bodies), room))


def _with_neighbors(
    comm: Any, sources: int, pickler: Pickler, slot: str, cells: bytes, bodies: Any
) -> list[Any]:
    arrived = bytearray(EMPTY_CELL * sources)
    METHODS[slot](comm, [cells, CELL.size, MPI.BYTE], [arrived, CELL.size, MPI.BYTE])
    return _fetch(
        pickler, list(CELL.iter_unpack(arrived)), lambda room: METHODS[f"{slot}v"](comm, bodies, room)
    )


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
        cells, bodies = _pack_each(pickler, sendobj, len(group.destinations))
        return _with_neighbors(
            self, len(group.sources), pickler, "neighbor_alltoall", cells, as_vector(bodies)
        )
