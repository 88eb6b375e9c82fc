"""Inclusive ranges of sizes, of which the first that holds a size wins."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import pairwise

#: The upper end of a range that has none.
UNBOUNDED = 2**63 - 1


def winners(ranges: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int | None]]:
    """Yield (size, index of the range that wins from there on, or None), from size 0, at each change."""
    waiting = sorted(
        (index for index, (low, high) in enumerate(ranges) if low <= high),
        key=lambda index: ranges[index][0],
    )[::-1]
    begun: list[int] = []
    size = 0
    previous: int | None = -1
    while size <= UNBOUNDED:
        while waiting and ranges[waiting[-1]][0] <= size:
            heappush(begun, waiting.pop())
        while begun and ranges[begun[0]][1] < size:
            heappop(begun)
        winner = begun[0] if begun else None
        if winner != previous:
            yield size, winner
            previous = winner
        last = UNBOUNDED if winner is None else ranges[winner][1]
        size = min(last + 1, ranges[waiting[-1]][0]) if waiting else last + 1


def won(ranges: Sequence[tuple[int, int]]) -> dict[int, list[tuple[int, int]]]:
    """By index, the parts of each range in which it wins. A range that never does is left out."""
    parts: dict[int, list[tuple[int, int]]] = {}
    for (low, index), (end, _) in pairwise([*winners(ranges), (UNBOUNDED + 1, None)]):
        if index is not None:
            parts.setdefault(index, []).append((low, end - 1))
    return parts


def from_thresholds(keys: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The range of each key under Open MPI 5's look-up, empty for a key that is never chosen.

    That look-up stops at the first key above the size and takes the key before it, or else the first key.
    """
    highest = 0
    for index, key in enumerate(keys):
        highest = max(highest, key)
        last = keys[index + 1] - 1 if index + 1 < len(keys) else UNBOUNDED
        yield (highest, last) if index else (0, max(key - 1, last))


def describe(low: int, high: int, unit: str) -> str:
    if low > high:
        return f"no number of {unit}"
    if high >= UNBOUNDED:
        return f"{low} {unit} and more" if low else f"any number of {unit}"
    return f"{low} {unit}" if low == high else f"{low} to {high} {unit}"
