"""Trees as values: one rank's parent and children, apart from any transport."""

from __future__ import annotations

from typing import NamedTuple


class Tree(NamedTuple):
    """One rank's place in a tree. Children come with the smallest subtree first."""

    parent: int | None
    children: tuple[int, ...]


def _turned(parent: int | None, children: list[int] | range, size: int, root: int) -> Tree:
    """From ranks counted from the root to real ones."""
    real_parent = None if parent is None else (parent + root) % size
    return Tree(real_parent, tuple((child + root) % size for child in children))


def flat(rank: int, size: int, root: int = 0) -> Tree:
    """Every rank is a child of the root."""
    return Tree(root, ()) if rank != root else _turned(None, range(1, size), size, root)


def knomial(rank: int, size: int, root: int = 0, radix: int = 2) -> Tree:
    """A rank's parent is the rank with its lowest non-zero digit cleared, counting from the root.

    Each subtree is a run of ranks that starts at its own root, so folding children in order keeps rank order.
    """
    me, place, children = (rank - root) % size, 1, []
    while place < size and me // place % radix == 0:
        children += range(me + place, min(size, me + radix * place), place)
        place *= radix
    return _turned(me - me % (place * radix) if me else None, children, size, root)


def binomial(rank: int, size: int, root: int = 0) -> Tree:
    return knomial(rank, size, root, 2)


def binomial_span(rank: int, size: int, root: int = 0) -> slice:
    """The ranks in this one's binomial subtree, as a slice for `Blocks`."""
    me = (rank - root) % size
    return slice(rank, rank + min(me & -me or size, size - me))
