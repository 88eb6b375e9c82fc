"""The calls that an algorithm is proved for."""

from __future__ import annotations

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from ..algorithm import Algorithm
from ..collectives import COLLECTIVES, ROOT_BESIDE, ROOT_HERE, Shape

#: Up to this many ranks, every root, split into two groups and option is tried. Above it, a sample.
SMALL = 9


class Case(NamedTuple):
    """One call. On an intercommunicator the first group's shapes come first."""

    shapes: tuple[Shape, ...]
    notes: tuple[str, ...] = ()
    root: int = 0  # an index of `shapes`

    def own_group(self, rank: int) -> range:
        first = self.shapes[0].size
        return range(first) if rank < first else range(first, len(self.shapes))

    def peer_group(self, rank: int) -> range:
        """The ranks whose data this one gets."""
        if not self.shapes[0].remote_size:
            return self.own_group(rank)
        return self.own_group(0 if rank >= self.shapes[0].size else len(self.shapes) - 1)

    def peers(self, rank: int) -> list[int]:
        """For each `Step.peer` of a rank, the index of `shapes`."""
        return [*self.peer_group(rank), *self.own_group(rank)]


def variants(algorithm: Algorithm) -> Iterator[tuple[Algorithm, str]]:
    """The algorithm with one option changed at a time."""
    for name, default in algorithm.options.items():
        if not isinstance(default, int):
            continue
        if isinstance(default, bool):
            values: set[int] = {False, True}
        elif name == "segment":
            values = {0 if default else 1024}
        else:
            values = {2, 3, 5} if default > 1 else {1, 2, 3}
        for value in sorted(values - {default}):
            yield algorithm.with_options(**{name: value}), f"{name}={value}"


def cases(algorithm: Algorithm, size: int, every_root: bool) -> Iterator[Case]:
    form = COLLECTIVES[algorithm.collective]
    if form.neighborhood:
        yield from _neighborhoods(form.name, size)
    elif algorithm.inter:
        yield from _between_groups(form.name, size, every_root)
    else:
        for root in _roots(size, every_root) if form.rooted else [0]:
            shapes = tuple(Shape(form.name, rank, size, root) for rank in range(size))
            notes = (f"root {root}",) if form.rooted else ()
            yield Case(shapes, notes, root)
            if form.name not in ("barrier", "bcast"):
                shapes = tuple(shape._replace(in_place=shape.is_root or not form.rooted) for shape in shapes)
                yield Case(shapes, (*notes, "in place"), root)


def _roots(size: int, every_root: bool) -> list[int]:
    return list(range(size)) if every_root else sorted({0, Random(size).randrange(size), size - 1})


def _between_groups(name: str, size: int, every_root: bool) -> Iterator[Case]:
    rooted = COLLECTIVES[name].rooted
    for first in range(1, size) if size <= SMALL else (size // 3, size - size // 4):
        second = size - first
        for root in _roots(first, every_root) if rooted else [0]:
            here = [ROOT_HERE if rank == root else ROOT_BESIDE for rank in range(first)]
            shapes = [
                Shape(name, r, first, here[r] if rooted else 0, remote_size=second) for r in range(first)
            ]
            shapes += [Shape(name, rank, second, root, remote_size=first) for rank in range(second)]
            notes = (f"in groups of {first} and {second}, numbered as one", *[f"root {root}"] * rooted)
            yield Case(tuple(shapes), notes, root)


def _neighborhoods(name: str, size: int) -> Iterator[Case]:
    rows = max(n for n in range(1, size + 1) if size % n == 0 and n * n <= size)
    for periodic in (False, True):
        shapes = []
        for rank in range(size):
            around = _grid_neighbors(rank, rows, size // rows, periodic)
            shapes.append(Shape(name, rank, size, sources=around, destinations=around, cartesian=True))
        yield Case(tuple(shapes), (f"in a {'periodic ' * periodic}{rows} x {size // rows} grid",))
    random = Random(size)
    edges = [(random.randrange(size), random.randrange(size)) for _ in range(2 * size)]
    edges += edges[:2]
    shapes = []
    for rank in range(size):
        sources = tuple(source for source, to in reversed(edges) if to == rank)
        destinations = tuple(to for source, to in edges if source == rank)
        shapes.append(Shape(name, rank, size, sources=sources, destinations=destinations))
    yield Case(tuple(shapes), ("in a directed graph with repeated edges",))


def _grid_neighbors(rank: int, rows: int, columns: int, periodic: bool) -> tuple[int | None, ...]:
    row, column = divmod(rank, columns)
    return tuple(
        y % rows * columns + x % columns if periodic or (0 <= y < rows and 0 <= x < columns) else None
        for y, x in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1))
    )
