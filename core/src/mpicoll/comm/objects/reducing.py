"""The calls that combine objects. They bracket as mpi4py does, so floating-point sums keep their bits.

A few small objects are gathered and folded in place. Otherwise partial results climb a binomial tree, so that
no rank holds more than a few of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce as fold_left
from typing import Any

import mpi4py
from mpi4py import MPI

from ...coll.table import Table
from ...engine import params
from ...schedule import trees
from ...schedule.phases import distances
from ..collectives import table_of
from . import peers
from .moving import Allgather, Bcast, MovingCalls
from .parcels import EMPTY_CELL, FLAGS, NO_BODY, PICKLERS, Parcel, Pickler, streams_reader

Combine = Callable[[Any, Any], Any]

_FEW = 32  # ranks


def _is_serial() -> bool:
    return not (params.associative.value and mpi4py.rc.fast_reduce)


def _fold(items: Sequence[Any], op: Combine) -> Any:
    """As a binomial tree would."""
    if len(items) <= 3 or _is_serial():
        return fold_left(op, items)
    half = 1 << (len(items) - 1).bit_length() - 1
    return op(_fold(items[:half], op), _fold(items[half:], op))


def _streams_if_small(comm: MPI.Comm, table: Table, parcel: Parcel) -> Sequence[bytes]:
    """Every rank's pickle, if they are few and none has a body; else none."""
    if table.peers > _FEW:
        Bcast(comm, NO_BODY, 0)  # moves nothing, but wrapping components see that a call is made
        return ()
    Allgather(comm, parcel[0], arrived := bytearray(EMPTY_CELL * table.peers))
    return () if 1 in arrived[FLAGS] else streams_reader(table.peers)(arrived)


def _reduce_to_first(table: Table, pickler: Pickler, parcel: Parcel, op: Combine) -> Any:
    tree = (trees.flat if _is_serial() else trees.binomial)(table.group.rank, table.group.size)
    total = pickler.copy(parcel) if tree.children or tree.parent is None else None
    for child in tree.children:
        total = op(total, peers.receive(table.channel, pickler, child))
    if tree.parent is not None:
        peers.send(table.channel, pickler.pack(total) if tree.children else parcel, tree.parent)
    return total


class ReducingCalls:
    __slots__ = ()

    def reduce(self: Any, sendobj: Any, op: Any = MPI.SUM, root: int = 0) -> Any:
        """Reduce to Root."""
        if (table := table_of(self)) is None:
            return MPI.Comm.reduce(self, sendobj, op, root)
        pickler, rank = PICKLERS[table.is_view], table.group.rank
        if table.group.remote_size or table.peers <= 2 or not 0 <= root < table.peers:
            items = MovingCalls.gather(self, sendobj, root)  # which also refuses a bad root
            return items and _fold(items, op)
        parcel = pickler.pack(sendobj)
        if streams := _streams_if_small(self, table, parcel):
            return _fold(list(map(pickler.loads, streams)), op) if rank == root else None
        total = _reduce_to_first(table, pickler, parcel, op)
        if rank == root:
            return peers.receive(table.channel, pickler, 0) if root else total
        if rank == 0:
            peers.send(table.channel, pickler.pack(total), int(root))
        return None

    def allreduce(self: Any, sendobj: Any, op: Any = MPI.SUM) -> Any:
        """Reduce to All."""
        if (table := table_of(self)) is None:
            return MPI.Comm.allreduce(self, sendobj, op)
        if table.group.remote_size:
            return _fold(MovingCalls.allgather(self, sendobj), op)
        pickler = PICKLERS[table.is_view]
        parcel = pickler.pack(sendobj)
        if not (streams := _streams_if_small(self, table, parcel)):
            total = _reduce_to_first(table, pickler, parcel, op)
        elif type(op) is MPI.Op and op.is_predefined:
            return _fold(list(map(pickler.loads, streams)), op)
        else:  # any other callable might not give every rank the same answer
            total = None if table.group.rank else _fold(list(map(pickler.loads, streams)), op)
        return MovingCalls.bcast(self, total)


def _scan(comm: Any, table: Table, item: Any, op: Combine, inclusive: bool) -> Any:
    """Recursive doubling: at each distance, the total of the run of ranks just below goes on the left."""
    pickler, rank = PICKLERS[table.is_view], table.group.rank
    if _is_serial():
        items = MovingCalls.allgather(comm, item)[: rank + inclusive]
        return fold_left(op, items) if items else None
    parcel = pickler.pack(item)
    if streams := _streams_if_small(comm, table, parcel):
        totals = [pickler.loads(streams[rank])] if inclusive else []
        while end := rank:
            rank &= rank - 1
            totals.append(_fold(list(map(pickler.loads, streams[rank:end])), op))
    else:
        totals = [pickler.copy(parcel)] if inclusive else []
        totals += _totals_below(table, pickler, pickler.copy(parcel), op)
    return fold_left(lambda right, left: op(left, right), totals) if totals else None


def _totals_below(table: Table, pickler: Pickler, partial: Any, op: Combine) -> Iterator[Any]:
    rank, size = table.group.rank, table.group.size
    for partner in (rank ^ distance for distance in distances(size)):
        if partner < size:
            theirs = peers.swap(table.channel, pickler, partial, partner)
            if partner < rank:
                yield pickler.copy(pickler.pack(theirs))
            partial = op(theirs, partial) if partner < rank else op(partial, theirs)


class ScanningCalls:
    __slots__ = ()

    def scan(self: Any, sendobj: Any, op: Any = MPI.SUM) -> Any:
        """Inclusive Scan."""
        table = table_of(self)
        return _scan(self, table, sendobj, op, True) if table else MPI.Intracomm.scan(self, sendobj, op)

    def exscan(self: Any, sendobj: Any, op: Any = MPI.SUM) -> Any:
        """Exclusive Scan."""
        table = table_of(self)
        return _scan(self, table, sendobj, op, False) if table else MPI.Intracomm.exscan(self, sendobj, op)
