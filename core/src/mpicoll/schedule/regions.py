"""Naming parts of buffers without knowing their sizes.

A position is a fixed-point number of blocks: 2.5 is the middle of block 2. Each call turns positions into
bytes by its own counts, so one schedule serves them all.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, NoReturn

FRACTION_BITS = 40
BLOCK = 1 << FRACTION_BITS

# Buffers. Scratch buffers are numbered from FIRST_SCRATCH.
INPUT, RESULT, FIRST_SCRATCH = 0, 1, 2
INBOX = -1  # the executor's holding place for an operand that has just arrived
ABSENT = -2  # blocks whose sizes this rank is not told


class ScheduleError(ValueError):
    """An algorithm asked for a step that cannot be made."""


class Span(NamedTuple):
    """The positions from `lo` to `hi` of one buffer."""

    buffer: int
    lo: int
    hi: int


class Region:
    """Some of a collective's data: a block, a part of one, or several joined with `+`."""

    __slots__ = ("spans",)

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        joined: list[Span] = []
        for span in spans:
            if joined and joined[-1].buffer == span.buffer and joined[-1].hi == span.lo:
                joined[-1] = Span(span.buffer, joined[-1].lo, span.hi)
            elif span.lo < span.hi:
                joined.append(span)
        self.spans = tuple(joined)

    def split(self, parts: int) -> Blocks:
        """Cut into nearly equal parts. A buffer with a block for each of p ranks splits into just those."""
        if parts < 0:
            raise ScheduleError(f"cannot split a region into {parts} parts")
        return Blocks(self, parts)

    if not TYPE_CHECKING:  # a type checker should go on refusing an index

        def __getitem__(self, which: object) -> NoReturn:
            raise ScheduleError("a region has no blocks until it is split, as in s.input.split(s.size)[i]")

    def __add__(self, other: Region) -> Region:
        return Region(self.spans + other.spans)

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __repr__(self) -> str:
        return self._describe({})

    def _describe(self, stand_ins: dict[int, str]) -> str:
        names = {**stand_ins, INPUT: "input", RESULT: "result", ABSENT: "absent"}
        parts = (f"{names.get(b, 'scratch')}[{lo / BLOCK:g}:{hi / BLOCK:g}]" for b, lo, hi in self.spans)
        return " + ".join(parts) or "nothing"


class Blocks:
    """The parts of a region. Indices wrap round as ranks do: `b[-1]`, `b[2:7]` (5 blocks), `b[[0, 4]]`."""

    __slots__ = ("_parts", "_width", "whole")

    def __init__(self, whole: Region, parts: int) -> None:
        self.whole = whole
        self._parts = parts
        self._width = width(whole)

    def __len__(self) -> int:
        return self._parts

    def __iter__(self) -> Iterator[Region]:
        return (self[index] for index in range(self._parts))

    def __getitem__(self, which: int | slice | Iterable[int]) -> Region:
        if isinstance(which, int):
            return Region(self._run(which, 1))
        if not isinstance(which, slice):
            return Region(span for index in which for span in self._run(index, 1))
        start = which.start or 0
        stop = self._parts if which.stop is None else which.stop
        if which.step not in (None, 1):
            return self[range(start, stop, which.step)]
        return Region(self._run(start, stop - start))

    def _run(self, first: int, count: int) -> list[Span]:
        parts = self._parts
        if count > parts:
            raise ScheduleError(f"asked for {count} blocks of {parts}")
        if count <= 0:
            return []
        first %= parts
        if first + count > parts:
            return self._run(first, parts - first) + self._run(0, first + count - parts)
        return _clip(self.whole, self._width * first // parts, self._width * (first + count) // parts)


def width(region: Region) -> int:
    return sum(hi - lo for _, lo, hi in region.spans)


def _clip(region: Region, start: int, stop: int) -> list[Span]:
    kept = []
    for buffer, lo, hi in region.spans:
        if start < hi - lo and stop > 0:
            kept.append(Span(buffer, lo + max(start, 0), min(hi, lo + stop)))
        start -= hi - lo
        stop -= hi - lo
    return kept


def pair_up(first: Region, second: Region) -> Iterator[tuple[Span, Span]]:
    """Match two regions piece by piece, where they hold as many bytes whatever the count."""
    if width(first) != width(second):
        raise ScheduleError(f"{first} and {second} differ in size")
    ours, theirs = list(reversed(first.spans)), list(reversed(second.spans))
    while ours:
        a, b = ours.pop(), theirs.pop()
        if (a.lo - b.lo) % BLOCK:
            raise ScheduleError(f"{first} and {second} are different parts of a split, so may differ in size")
        step = min(a.hi - a.lo, b.hi - b.lo)
        yield Span(a.buffer, a.lo, a.lo + step), Span(b.buffer, b.lo, b.lo + step)
        for rest, span in ((ours, a), (theirs, b)):
            if span.lo + step < span.hi:
                rest.append(Span(span.buffer, span.lo + step, span.hi))


def by_block(span: Span) -> Iterator[Span]:
    """Cut a span where one block ends and the next begins."""
    buffer, lo, hi = span
    while lo < hi:
        end = min(hi, (lo // BLOCK + 1) * BLOCK)
        yield Span(buffer, lo, end)
        lo = end
