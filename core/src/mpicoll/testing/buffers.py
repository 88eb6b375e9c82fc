"""Buffers with guard values all round, in a random one of the layouts and forms that mpi4py accepts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from random import Random
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

Array = np.ndarray[Any, np.dtype[Any]]

GUARD = 0xFD  # in every byte; no number so made is a NaN, or among the data
MARGIN = 8  # items of guard at each end


class Item(NamedTuple):
    """A datatype, and where its elements lie."""

    name: str
    datatype: MPI.Datatype
    offsets: tuple[int, ...] = (0,)  # in elements
    extent: int = 1

    @property
    def is_plain(self) -> bool:
        return self.name == "plain"


def plain(dtype: np.dtype[Any]) -> Item:
    return Item("plain", MPI.Datatype.fromcode(dtype.char))


@cache
def derived(dtype: np.dtype[Any], name: str, elements: int) -> Item:
    element = plain(dtype).datatype
    if name == "contiguous":
        return Item(name, element.Create_contiguous(elements).Commit(), tuple(range(elements)), elements)
    if name == "strided":
        offsets, extent = tuple(range(0, 2 * elements, 2)), 2 * elements
        inner = element.Create_vector(elements, 1, 2)
    else:
        offsets, extent = tuple(reversed(range(elements))), elements
        inner = element.Create_indexed_block(1, offsets)
    datatype = inner.Create_resized(0, extent * dtype.itemsize).Commit()
    inner.Free()
    return Item(name, datatype, offsets, extent)


def random_item(random: Random, dtype: np.dtype[Any], grain: int) -> Item:
    """Any layout for blocks that are multiples of `grain` elements."""
    if grain == 1 or random.random() < 0.4:
        return plain(dtype)
    elements = random.choice([n for n in range(1, grain + 1) if grain % n == 0])
    return derived(dtype, random.choice(["contiguous", "strided", "reversed"]), elements)


class Guarded:
    """Memory for some blocks, and a twin of it that holds what the call must leave there."""

    def __init__(
        self,
        random: Random,
        dtype: np.dtype[Any],
        sizes: Sequence[int],
        items: Sequence[Item],
        kind: str = "",
    ) -> None:
        """`kind` is "v" or "w" for the vector forms. There is an item for each block, or one for all."""
        self._random, self._kind, self._items = random, kind, items
        self._each = list(items) if kind == "w" else [items[0]] * len(sizes)
        self._counts = [size // len(item.offsets) for size, item in zip(sizes, self._each)]
        self._scattered = bool(kind) and random.random() < 0.7
        self._starts, end = [0] * len(sizes), 0
        for block in random.sample(range(len(sizes)), len(sizes)) if self._scattered else range(len(sizes)):
            extent = self._each[block].extent
            self._starts[block] = end + self._scattered * random.randrange(3) * extent
            end = self._starts[block] + self._counts[block] * extent
        self._margin = MARGIN * (items[0].extent if items else 1)
        self.memory = np.full((end + 2 * self._margin) * dtype.itemsize, GUARD, np.uint8).view(dtype)
        self.expected = self.memory.view(np.uint8).copy().view(dtype)
        self.undefined = np.zeros(len(self.memory), bool)
        self.form = ""

    def places(self, block: int) -> Array:
        item = self._each[block]
        firsts = self._margin + self._starts[block] + np.arange(self._counts[block]) * item.extent
        return np.add.outer(firsts, item.offsets).ravel()

    def fill(self, block: int, values: Array) -> None:
        places = self.places(block)
        self.memory[places] = self.expected[places] = values

    def expect(self, block: int, values: Array) -> None:
        places = self.places(block)[: len(values)]
        self.expected[places], self.undefined[places] = values, False

    def spec(self, read_only: bool = False) -> Any:
        """The argument for mpi4py."""
        whole = self.memory.view()
        whole.flags.writeable = not (read_only and self._random.random() < 0.3)
        forms = self._forms(whole, whole[self._margin : len(whole) - self._margin])
        name = self._random.choice(list(forms))
        self.form = f"{name} of {'/'.join(sorted({item.name for item in self._items}))} {self._counts}"
        return forms[name]

    def _forms(self, whole: Array, array: Array) -> dict[str, Any]:
        counts = self._counts
        if self._kind == "w":
            displs, types = (
                [start * array.itemsize for start in self._starts],
                [i.datatype for i in self._each],
            )
            return {
                "[buf, counts, displs, types]": [array, counts, displs, types],
                "[buf, (counts, displs), types]": [array, (counts, displs), types],
            }
        item = self._items[0]
        datatype = item.datatype
        if self._kind == "v":
            displs = [start // item.extent for start in self._starts]
            forms: dict[str, Any] = {
                "[buf, counts, displs, type]": [array, counts, displs, datatype],
                "(buf, (counts, displs), type)": (
                    array,
                    (np.array(counts, int), np.array(displs, int)),
                    datatype,
                ),
            }
            if item.is_plain:
                forms["[buf, (counts, displs)]"] = [array, (counts, displs)]
            if not self._scattered:
                forms["[buf, counts, type]"] = [array, counts, datatype]
            return forms
        count = counts[0] if counts else 0
        forms = {
            "[buf, type]": [array, datatype],
            "[bytes, count, type]": [array.view(np.uint8).data, count, datatype],
            "(buf, (count, displ), type)": (whole, (count, MARGIN), datatype),
            "[buf, count, displ, type]": [whole, count, MARGIN, datatype],
        }
        if item.is_plain and self._random.random() < 0.7:
            forms = {"buf": array, "2-d buf": array[None], "[buf, count]": [array, count]}
            forms["[buf, typecode]"] = [array, array.dtype.char]
        return forms

    def fault(self, tolerance: float = 0) -> str | None:
        """What differs from the expected contents, if anything does."""
        found, expected = self.memory, self.expected
        if found.dtype == bool:
            found, expected = found.view(np.uint8), expected.view(np.uint8)
        wrong = (found != expected) & ~self.undefined
        if wrong.any() and found.dtype.kind in "fc":
            wrong &= ~np.isclose(found, expected, rtol=tolerance, atol=0, equal_nan=True)
        if not wrong.any():
            return None
        at = int(wrong.argmax())
        where = f"the guard at element {at - self._margin}"
        for block in range(len(self._each)):
            for element in np.flatnonzero(self.places(block) == at):
                where = f"element {element} of block {block}"
        return f"{where} is {found[at]} instead of {expected[at]} ({wrong.sum()} differ)"
