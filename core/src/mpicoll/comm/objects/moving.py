"""The calls that move objects: one collective of cells, then one of bodies unless all know of none."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from ...schedule import Shape
from ..collectives import METHODS
from .parcels import CELL, EMPTY_CELL, NO_BODY, Cell, Pickler, as_vector, room_for

Bcast, Gather, Gatherv, Scatter, Scatterv, Allgather, Allgatherv = (
    METHODS[name] for name in ("bcast", "gather", "gatherv", "scatter", "scatterv", "allgather", "allgatherv")
)


def _is_root(group: Shape, root: int) -> bool:
    return root == (MPI.ROOT if group.remote_size else group.rank)


def _pack_each(
    pickler: Pickler, items: Iterable[Any] | None, count: int
) -> tuple[bytes, Sequence[np.ndarray]]:
    """Cells for several peers, each flagged if any has a body."""
    listed = [None] * count if items is None else list(items)
    if len(listed) != count:
        raise ValueError(f"expecting {count} items, got {len(listed)}")
    cells, bodies = zip(*map(pickler.pack, listed), strict=True) if listed else ((), ())
    if any(map(len, bodies)):
        cells = tuple(CELL.pack(*cell[:3], True, cell[4]) for cell in map(CELL.unpack, cells))
    return b"".join(cells), bodies


def _fetch(pickler: Pickler, cells: Sequence[Cell], move: Callable[[Any], None]) -> list[Any]:
    bodies = [room_for(cell) for cell in cells]
    move(as_vector(bodies))
    return list(map(pickler.unpack, cells, bodies))


def bcast(comm: MPI.Comm, group: Shape, pickler: Pickler, item: Any, root: int) -> Any:
    if _is_root(group, root):
        cell, body = pickler.pack(item)
        Bcast(comm, cell, root)
        if group.remote_size or len(body):
            Bcast(comm, body, root)
        return (
            None
            if group.remote_size
            else pickler.unpack(CELL.unpack(cell), body.copy() if len(body) else body)
        )
    arrived = bytearray(EMPTY_CELL)
    Bcast(comm, arrived, root)
    fields = CELL.unpack(arrived)
    body = room_for(fields)
    if group.remote_size or fields[0]:
        Bcast(comm, body, root)
    return pickler.unpack(fields, body)


def gather(comm: MPI.Comm, group: Shape, pickler: Pickler, item: Any, root: int) -> list[Any] | None:
    cell, body = (EMPTY_CELL, NO_BODY) if group.remote_size and root < 0 else pickler.pack(item)
    if not _is_root(group, root):
        Gather(comm, cell, None, root)
        Gatherv(comm, body, None, root)
        return None
    arrived = bytearray(CELL.size * (group.remote_size or group.size))
    Gather(comm, cell, arrived, root)
    return _fetch(pickler, list(CELL.iter_unpack(arrived)), lambda room: Gatherv(comm, body, room, root))


def scatter(comm: MPI.Comm, group: Shape, pickler: Pickler, items: Iterable[Any] | None, root: int) -> Any:
    cells, bodies = (
        _pack_each(pickler, items, group.remote_size or group.size) if _is_root(group, root) else (None, ())
    )
    arrived = bytearray(EMPTY_CELL)
    Scatter(comm, cells, arrived, root)
    fields = CELL.unpack(arrived)
    body = room_for(fields)
    if group.remote_size or fields[3]:
        Scatterv(comm, as_vector(bodies), body, root)
    return pickler.unpack(fields, body)


def allgather_cells(comm: MPI.Comm, group: Shape, cell: bytes) -> list[Cell]:
    arrived = bytearray(CELL.size * (group.remote_size or group.size))
    Allgather(comm, cell, arrived)
    return list(CELL.iter_unpack(arrived))


def allgather(comm: MPI.Comm, group: Shape, pickler: Pickler, item: Any) -> list[Any]:
    cell, body = pickler.pack(item)
    cells = allgather_cells(comm, group, cell)
    if group.remote_size or max(cells)[0]:
        return _fetch(pickler, cells, lambda room: Allgatherv(comm, body, room))
    return list(map(pickler.unpack, cells))


def alltoall(comm: MPI.Comm, group: Shape, pickler: Pickler, items: Iterable[Any] | None) -> list[Any]:
    outgoing, bodies = _pack_each(pickler, items, group.remote_size or group.size)
    arrived = bytearray(len(outgoing))
    METHODS["alltoall"](comm, outgoing, arrived)
    cells = list(CELL.iter_unpack(arrived))
    if group.remote_size or any(cell[3] for cell in cells):
        return _fetch(pickler, cells, lambda room: METHODS["alltoallv"](comm, as_vector(bodies), room))
    return list(map(pickler.unpack, cells))


def _with_neighbors(
    comm: MPI.Comm, group: Shape, pickler: Pickler, slot: str, cells: bytes, bodies: Any
) -> list[Any]:
    arrived = bytearray(CELL.size * len(group.sources))
    METHODS[slot](comm, [cells, CELL.size, MPI.BYTE], [arrived, CELL.size, MPI.BYTE])
    return _fetch(
        pickler, list(CELL.iter_unpack(arrived)), lambda room: METHODS[f"{slot}v"](comm, bodies, room)
    )


def neighbor_allgather(comm: MPI.Comm, group: Shape, pickler: Pickler, item: Any) -> list[Any]:
    return _with_neighbors(comm, group, pickler, "neighbor_allgather", *pickler.pack(item))


def neighbor_alltoall(
    comm: MPI.Comm, group: Shape, pickler: Pickler, items: Iterable[Any] | None
) -> list[Any]:
    cells, bodies = _pack_each(pickler, items, len(group.destinations))
    return _with_neighbors(comm, group, pickler, "neighbor_alltoall", cells, as_vector(bodies))
