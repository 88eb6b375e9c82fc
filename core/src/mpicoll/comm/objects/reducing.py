"""The calls that combine objects. They bracket as mpi4py does, so floating-point sums keep their bits.

A few small objects are gathered and folded in place. Otherwise partial results climb a binomial tree, on
the communicator's channel, so that no rank holds more than a few of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce as fold_left
from typing import Any

import mpi4py
import numpy as np
from mpi4py import MPI

from ...coll.table import Table
from ...engine import params, requests
from ...schedule import trees
from ...schedule.phases import distances
from . import moving
from .parcels import CELL, NO_BODY, Pickler, room_for

Combine = Callable[[Any, Any], Any]
Parcel = tuple[bytes, np.ndarray]

_FEW = 32  # ranks


def _is_serial() -> bool:
    return not (params.associative.value and mpi4py.rc.fast_reduce)


def _fold(items: Sequence[Any], op: Combine) -> Any:
    """As a binomial tree would."""
    if len(items) <= 3 or _is_serial():
        return fold_left(op, items)
    half = 1 << (len(items) - 1).bit_length() - 1
    return op(_fold(items[:half], op), _fold(items[half:], op))


def _gather_if_small(
    comm: MPI.Comm, table: Table, pickler: Pickler, item: Any
) -> tuple[Parcel, list[Any] | None]:
    """The packed item, and everybody's cells if those hold all there is."""
    parcel = pickler.pack(item)
    if table.group.size > _FEW:
        moving.Bcast(comm, NO_BODY, 0)  # moves nothing, but wrapping components see that a call is made
        return parcel, None
    cells = moving.allgather_cells(comm, table.group, parcel[0])
    return parcel, None if max(cells)[0] else cells


class _Peers:
    """Objects between two ranks."""

    def __init__(self, table: Table, pickler: Pickler) -> None:
        self._channel, self._pickler = table.channel, pickler

    def copy(self, parcel: Parcel) -> Any:
        return self._pickler.unpack(CELL.unpack(parcel[0]), parcel[1].copy())

    def swap(self, parcel: Parcel | None, to: int, source: int | None) -> Any:
        sends = [each for part in parcel or () if len(part) for each in self._channel.isend(part, to)]
        item = None
        if source is not None:
            cell = CELL.unpack(self._receive(bytearray(CELL.size), source))
            item = self._pickler.unpack(cell, self._receive(room_for(cell), source))
        for request in sends:
            requests.wait(request)
        return item

    def _receive(self, room: Any, source: int) -> Any:
        for request in self._channel.irecv(room, source) if len(room) else ():
            requests.wait(request)
        return room


def _reduce_to_first(table: Table, pickler: Pickler, parcel: Parcel, op: Combine) -> Any:
    peers = _Peers(table, pickler)
    tree = (trees.flat if _is_serial() else trees.binomial)(table.group.rank, table.group.size)
    total = peers.copy(parcel) if tree.children or tree.parent is None else None
    for child in tree.children:
        total = op(total, peers.swap(None, child, child))
    if tree.parent is not None:
        peers.swap(pickler.pack(total) if tree.children else parcel, tree.parent, None)
    return total


def reduce(comm: MPI.Comm, table: Table, pickler: Pickler, item: Any, op: Combine, root: int) -> Any:
    group = table.group
    if group.remote_size:
        items = moving.gather(comm, group, pickler, item, root)
        return items and _fold(items, op)
    if not 0 <= root < group.size:
        moving.Bcast(comm, NO_BODY, root)  # raises ERR_ROOT in the usual way
    parcel, cells = _gather_if_small(comm, table, pickler, item)
    if cells:
        return _fold(list(map(pickler.unpack, cells)), op) if group.rank == root else None
    total = _reduce_to_first(table, pickler, parcel, op)
    if root and group.rank in (0, root):
        return _Peers(table, pickler).swap(
            *((None, 0, 0) if group.rank else (pickler.pack(total), root, None))
        )
    return total if group.rank == root else None


def allreduce(comm: MPI.Comm, table: Table, pickler: Pickler, item: Any, op: Combine) -> Any:
    group = table.group
    if group.remote_size:
        items = moving.allgather(comm, group, pickler, item)
        return _fold(items, op)
    parcel, cells = _gather_if_small(comm, table, pickler, item)
    if not cells:
        total = _reduce_to_first(table, pickler, parcel, op)
    elif type(op) is MPI.Op and op.is_predefined:
        return _fold(list(map(pickler.unpack, cells)), op)
    else:  # any other callable might not give every rank the same answer
        total = None if group.rank else _fold(list(map(pickler.unpack, cells)), op)
    return moving.bcast(comm, group, pickler, total, 0)


def scan(comm: MPI.Comm, table: Table, pickler: Pickler, item: Any, op: Combine, inclusive: bool) -> Any:
    """Recursive doubling: at each distance, the total of the run of ranks just below goes on the left."""
    rank, size = table.group.rank, table.group.size
    if _is_serial():
        items = moving.allgather(comm, table.group, pickler, item)[: rank + inclusive]
        return fold_left(op, items) if items else None
    parcel, cells = _gather_if_small(comm, table, pickler, item)
    peers = _Peers(table, pickler)
    totals = [peers.copy(parcel)] if inclusive else []
    partial = None if cells else peers.copy(parcel)
    for distance in distances(size):
        partner = rank ^ distance
        if cells and partner < rank:
            first = partner - partner % distance
            totals.append(_fold(list(map(pickler.unpack, cells[first : first + distance])), op))
        elif not cells and partner < size:
            theirs = peers.swap(pickler.pack(partial), partner, partner)
            if partner < rank:
                totals.append(peers.copy(pickler.pack(theirs)))
            partial = op(theirs, partial) if partner < rank else op(partial, theirs)
    return fold_left(lambda right, left: op(left, right), totals) if totals else None
