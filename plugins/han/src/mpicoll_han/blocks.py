"""The collectives with a block for each rank.

A segment is the same stretch of every block. It travels as a matrix with a row for each rank, host after
host, and is put in rank order only at its end, so any placement will do.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mpicoll import Call

from . import settings
from .levels import LEADER, Levels, Steps


def _stretches(call: Call, levels: Levels) -> list[slice]:
    block = call.nbytes // len(levels.placement.host_of)
    width = max(1, settings.segment_size.value // levels.placement.largest)
    return [slice(start, start + width) for start in range(0, block, width)]


def _rows(array: np.ndarray | None, count: int) -> np.ndarray:
    assert array is not None
    return array.reshape(count, len(array) // count)


def _room(rows: int, like: np.ndarray, needed: bool = True) -> np.ndarray:
    return np.empty((rows * needed, len(like)), np.uint8)


def _by_leader(rows: np.ndarray, levels: Levels) -> Any:
    return rows, levels.placement.sizes * rows.shape[1]


def _gathered_on_host(own: np.ndarray, levels: Levels) -> np.ndarray:
    ours = _room(levels.host.size, own, levels.leads)
    levels.host.Gather(own, ours, LEADER)
    return ours


def allgather(call: Call, levels: Levels) -> None:
    size = len(levels.placement.host_of)
    (block,), result = _rows(call.input, 1), _rows(call.result, size)

    def steps(stretch: slice) -> Steps:
        ours, everyone = _gathered_on_host(block[stretch], levels), _room(size, block[stretch])
        yield levels.among_leaders("allgatherv", ours, _by_leader(everyone, levels))
        levels.host.Bcast(everyone, LEADER)
        result[levels.placement.by_host, stretch] = everyone

    levels.run(list(map(steps, _stretches(call, levels))))


def gather(call: Call, levels: Levels) -> None:
    assert call.root is not None
    home, root = levels.placement.host_of[call.root], levels.placement.rank_on_host[call.root]
    size, is_root = len(levels.placement.host_of), levels.rank == call.root
    (block,) = _rows(call.input, 1)

    def steps(stretch: slice) -> Steps:
        ours = _gathered_on_host(block[stretch], levels)
        everyone = _room(size, block[stretch], levels.here == home and (levels.leads or is_root))
        yield levels.among_leaders("gatherv", ours, _by_leader(everyone, levels), home)
        if levels.here == home and root != LEADER:
            levels.hand_over(everyone, LEADER, root)
        if is_root:
            _rows(call.result, size)[levels.placement.by_host, stretch] = everyone

    levels.run(list(map(steps, _stretches(call, levels))))


def scatter(call: Call, levels: Levels) -> None:
    assert call.root is not None
    home, root = levels.placement.host_of[call.root], levels.placement.rank_on_host[call.root]
    size, is_root = len(levels.placement.host_of), levels.rank == call.root
    (block,) = _rows(call.result, 1)

    def steps(stretch: slice) -> Steps:
        own = block[stretch]
        if is_root:
            everyone = _rows(call.input, size)[levels.placement.by_host, stretch]
        else:
            everyone = _room(size, own, levels.here == home and levels.leads)
        if levels.here == home and root != LEADER:
            levels.hand_over(everyone, root, LEADER)
        ours = _room(levels.host.size, own, levels.leads)
        yield levels.among_leaders("scatterv", _by_leader(everyone, levels), ours, home)
        # In place, the root's block is part of its input, which may be read-only.
        levels.host.Scatter(ours, np.empty_like(own) if call.in_place else own, LEADER)

    levels.run(list(map(steps, _stretches(call, levels))))
