"""Symbolic data. A value is `term * STRIDE + position`: one item of the inputs, or a combination of them.

Term r is rank r's input. The others are made by reductions, and equal terms are the very same computation:
the same operands, in the same order and brackets. Negative values are not data.
"""

from __future__ import annotations

from typing import NamedTuple

from .faults import Kind, Refuted, Site

STRIDE = 1 << 24
UNWRITTEN = -1  # each value below it stands for one receive in flight


class Term(NamedTuple):
    ranks: tuple[int, ...]  # the operands, from left to right
    parts: tuple[int, ...] = ()  # the two terms combined
    site: Site | None = None  # where that first happened
    serial: bool = True  # whether it is bracketed ((a + b) + c) + d


class Values(dict[tuple[int, int], int]):
    """Maps a pair of values to their combination."""

    def __init__(self, size: int) -> None:
        self.terms = [Term((rank,)) for rank in range(size)]
        self._known: dict[tuple[int, int], int] = {}
        self._site = Site(0)

    def combine(self, left: list[int], right: list[int], site: Site) -> list[int]:
        self._site = site
        return list(map(self.__getitem__, zip(left, right)))

    def __missing__(self, pair: tuple[int, int]) -> int:
        (left, position), (right, other_position) = divmod(pair[0], STRIDE), divmod(pair[1], STRIDE)
        if position != other_position:
            detail = f"combines {self.describe(pair[0])} with {self.describe(pair[1])}"
            raise Refuted(Kind.WRONG_BLOCK, self._site, detail)
        term = self._known.setdefault((left, right), len(self.terms))
        if term == len(self.terms):
            a, b = self.terms[left], self.terms[right]
            self.terms.append(Term(a.ranks + b.ranks, (left, right), self._site, a.serial and not b.parts))
        value = self[pair] = term * STRIDE + position
        return value

    def describe(self, value: int) -> str:
        if value < 0:
            return "nothing"
        term, position = divmod(value, STRIDE)
        whose = self.formula(term) if self.terms[term].parts else f"rank {term}'s input"
        return f"item {position} of {whose}"

    def formula(self, term: int) -> str:
        """Such as (x0 + x1) + x2."""
        ranks, parts, _, _ = self.terms[term]
        if len(ranks) > 64:
            return f"a sum of {len(ranks)} operands"
        sides = (f"({self.formula(part)})" if self.terms[part].parts else f"x{part}" for part in parts)
        return " + ".join(sides) or f"x{term}"
