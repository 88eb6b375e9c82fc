"""Barrier, and the collectives of one vector."""

from __future__ import annotations

from typing import Any

import numpy as np
from mpi4py import MPI

from mpicoll import Call

from . import settings
from .levels import LEADER, Levels, Steps


def _segments(vector: np.ndarray | None) -> list[np.ndarray]:
    assert vector is not None
    items = max(1, settings.segment_size.value // vector.itemsize)
    return [vector[start : start + items] for start in range(0, len(vector), items)]


def _goes_as_arrays(call: Call) -> bool:
    """Other reductions go in one piece and keep their datatype, which an operator may look at."""
    assert call.op is not None
    if call.dtype is None or call.dtype.names:
        return False
    if call.dtype.itemsize == 2 and call.dtype.kind not in "iu":  # MPI may have no type for such floats
        return True
    return call.op.is_predefined and call.nbytes > settings.segment_size.value


def barrier(call: Call, levels: Levels) -> None:
    def steps() -> Steps:
        levels.host.Barrier()
        yield levels.among_leaders("barrier")
        levels.host.Barrier()

    levels.run([steps()])


def bcast(call: Call, levels: Levels) -> None:
    """The root's host has each segment first, the leaders next, and the other hosts last."""
    assert call.root is not None
    home, root = levels.placement.host_of[call.root], levels.placement.rank_on_host[call.root]

    def steps(data: np.ndarray) -> Steps:
        if levels.here == home:
            levels.host.Bcast(data, root)
        yield levels.among_leaders("bcast", data, home)
        if levels.here != home:
            levels.host.Bcast(data, LEADER)

    levels.run([steps(data) for data in _segments(call.input if levels.rank == call.root else call.result)])


def allreduce(call: Call, levels: Levels) -> None:
    """Only the leaders' allreduce finishes the sums, so all ranks get the same bits."""

    def steps(own: Any, total: Any) -> Steps:
        assert call.op is not None
        if levels.leads:
            levels.host.Reduce(MPI.IN_PLACE if call.in_place else own, total, call.op, LEADER)
        else:
            levels.host.Reduce(own, None, call.op, LEADER)
        yield levels.among_leaders("allreduce", MPI.IN_PLACE, total, call.op)
        levels.host.Bcast(total, LEADER)

    if _goes_as_arrays(call):
        levels.run(list(map(steps, _segments(call.input), _segments(call.result))))
    else:
        levels.run([steps(call.args[call.in_place], call.args[1])])


def reduce(call: Call, levels: Levels) -> None:
    """To each leader, from there to the leader of the root's host, and on to the root if that is another."""
    assert call.root is not None
    home, root = levels.placement.host_of[call.root], levels.placement.rank_on_host[call.root]
    is_root = levels.rank == call.root

    def steps(own: Any, result: Any) -> Steps:
        assert call.op is not None
        subtotal = _room_like(own) if levels.leads else None
        levels.host.Reduce(own, subtotal, call.op, LEADER)
        passes_on = levels.here == home and root != LEADER
        total = _room_like(own) if levels.leads and passes_on else result
        yield levels.among_leaders("reduce", subtotal, total, call.op, home)
        if passes_on:
            levels.hand_over(total if levels.leads else result, LEADER, root)

    if _goes_as_arrays(call):
        owns = _segments(call.input)
        levels.run(list(map(steps, owns, _segments(call.result) if is_root else [None] * len(owns))))
    elif call.nbytes:
        levels.run([steps(_typed(call.send or call.recv), _typed(call.recv) if is_root else None)])


def _typed(message: Any) -> tuple[MPI.buffer, int, MPI.Datatype]:
    return MPI.buffer.fromaddress(message.address, 0), message.counts[0], message.datatypes[0]


class _Room(tuple[MPI.buffer, int, MPI.Datatype]):
    """A buffer argument with its memory, which may start elsewhere than the datatype counts from."""

    memory: np.ndarray


def _room_like(buffer: Any) -> Any:
    if isinstance(buffer, np.ndarray):
        return np.empty_like(buffer)
    _, count, datatype = buffer
    (true_lb, true_extent), last = datatype.Get_true_extent(), (count - 1) * datatype.extent
    memory = np.empty(abs(last) + max(true_extent, datatype.extent), np.uint8)
    room = _Room((MPI.buffer.fromaddress(memory.ctypes.data - true_lb - min(last, 0), 0), count, datatype))
    room.memory = memory
    return room
