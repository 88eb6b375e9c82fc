"""The blocking collectives. The ranks that pass PROC_NULL have nothing to do, and never come here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI

from mpicoll import Call

from .bridge import Bridge, Items, at

LEADER = 0


def _input(call: Call) -> np.ndarray:
    data = call.input
    assert data is not None
    return data


def _result(call: Call) -> np.ndarray:
    data = call.result
    assert data is not None
    return data


def _root(call: Call) -> int:
    root = call.root
    assert root is not None
    return root


def _typed(message: Any) -> Items:
    return Items(at(message.address), message.counts[0], message.datatypes[0])


def _reduced(call: Call, bridge: Bridge) -> Items:
    """The group's total, at the leader. It keeps the caller's datatype, which the operator may look at."""
    send = call.send
    assert send is not None and call.op is not None
    if bridge.alone:
        return _typed(send)
    total = Items.room(send.counts[0] if bridge.is_leader else 0, send.datatypes[0])
    own: Any = call.args[0]
    room: Any = total[:3]
    if call.dtype is not None and call.dtype.itemsize == 2:  # MPI may have no type for such floats
        own = _input(call)
        room = np.asarray(total.start).view(own.dtype)[: total.number]
    bridge.local.Reduce(own, room if bridge.is_leader else None, call.op, LEADER)
    return total


def _room_for_group(call: Call, bridge: Bridge, own: np.ndarray) -> tuple[Items, Any]:
    """At the leader, memory for all the group's blocks end to end, and the argument that describes it."""
    if not call.collective.endswith("v"):
        room = np.empty(own.nbytes * bridge.local.size * bridge.is_leader, np.uint8)
        return Items.of(room), room
    sizes = np.zeros(bridge.local.size, np.int64)
    bridge.local.Gather(np.array([own.nbytes], np.int64), sizes, LEADER)
    room = np.empty(sizes.sum() if bridge.is_leader else 0, np.uint8)
    return Items.of(room), [room, sizes]


def _gathered(call: Call, bridge: Bridge) -> Items:
    own = _input(call)
    if bridge.alone:
        return Items.of(own)
    blocks, room = _room_for_group(call, bridge, own)
    (bridge.local.Gatherv if call.collective.endswith("v") else bridge.local.Gather)(own, room, LEADER)
    return blocks


def _fill_blocks(call: Call, fetch: Callable[[np.ndarray], None]) -> None:
    """Have the result's blocks fetched end to end, and put them in their places."""
    if not call.collective.endswith("v"):
        fetch(_result(call))
        return
    blocks = call.result_blocks
    packed = np.empty(sum(map(len, blocks)), np.uint8)
    fetch(packed)
    for block in blocks:
        block[:], packed = packed[: len(block)], packed[len(block) :]


def bcast(call: Call, bridge: Bridge) -> None:
    if call.root == MPI.ROOT:
        bridge.send(Items.of(_input(call)), to=LEADER)
        return
    result = _result(call)
    if bridge.is_leader:
        bridge.recv(Items.of(result), source=_root(call))
    bridge.local.Bcast(result, LEADER)


def reduce(call: Call, bridge: Bridge) -> None:
    if call.root == MPI.ROOT:
        bridge.recv(_typed(call.recv), source=LEADER)
        return
    total = _reduced(call, bridge)
    if bridge.is_leader:
        bridge.send(total, to=_root(call))


def allreduce(call: Call, bridge: Bridge) -> None:
    total = _reduced(call, bridge)
    if bridge.is_leader:
        bridge.swap(total, _typed(call.recv))
    bridge.local.Bcast(call.args[1], LEADER)


def gather(call: Call, bridge: Bridge) -> None:
    if call.root == MPI.ROOT:
        _fill_blocks(call, lambda room: bridge.recv(Items.of(room), source=LEADER))
        return
    blocks = _gathered(call, bridge)
    if bridge.is_leader:
        bridge.send(blocks, to=_root(call))


def allgather(call: Call, bridge: Bridge) -> None:
    ours = _gathered(call, bridge)

    def fetch(theirs: np.ndarray) -> None:
        if bridge.is_leader:
            bridge.swap(ours, Items.of(theirs))
        bridge.local.Bcast(theirs, LEADER)

    _fill_blocks(call, fetch)


def scatter(call: Call, bridge: Bridge) -> None:
    varies = call.collective.endswith("v")
    if call.root == MPI.ROOT:
        bridge.send(Items.of(np.concatenate(call.input_blocks) if varies else _input(call)), to=LEADER)
        return
    own = _result(call)
    if bridge.alone:
        bridge.recv(Items.of(own), source=_root(call))
        return
    blocks, room = _room_for_group(call, bridge, own)
    if bridge.is_leader:
        bridge.recv(blocks, source=_root(call))
    (bridge.local.Scatterv if varies else bridge.local.Scatter)(room, own, LEADER)


COLLECTIVES: dict[str, Callable[[Call, Bridge], None]] = {
    "allgather": allgather,
    "allgatherv": allgather,
    "allreduce": allreduce,
    "bcast": bcast,
    "gather": gather,
    "gatherv": gather,
    "reduce": reduce,
    "scatter": scatter,
    "scatterv": scatter,
}
