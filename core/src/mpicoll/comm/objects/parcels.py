"""A pickled object on its way: a cell of fixed size, and a body for what does not fit there.

Most objects fit in the cell, and so travel in one collective. A large array is its own body, sent from where
it lies. A body of several frames starts with their sizes.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from gc import get_referents
from itertools import accumulate
from struct import Struct
from threading import get_ident
from typing import Any

import numpy as np
from mpi4py import MPI

#: Bytes of body; frames in it; whether any of the sender's cells in this call has a body; the pickle stream,
#: unless that is the first frame.
CELL = Struct("=qI?243p")
FLAGS = slice(12, None, CELL.size)  # of cells that lie end to end
_pack_cell, _unpack_cell = CELL.pack, CELL.unpack
_ROOM = 242
_ALIGNMENT = 64
_DEFAULTS = [pickle.dumps, pickle.loads, 5, MPI.Pickle().THRESHOLD]
_SCALARS = {type(None), bool, int, float, complex, str, bytes}

NO_BODY = np.empty(0, np.uint8)
EMPTY_CELL = bytes(CELL.size)  # unpacks to None
NO_PARCEL = EMPTY_CELL, NO_BODY

Cell = tuple[int, int, bool, bytes]
Parcel = tuple[bytes, np.ndarray]


@cache
def streams_reader(cells: int) -> Callable[[Any], tuple[bytes, ...]]:
    """A function that reads just the streams of so many cells, in one go."""
    return Struct("=" + "13x243p" * cells).unpack


class Pickler:
    """One of mpi4py's picklers, with protocol 5's out-of-band buffers wherever its settings allow them."""

    def __init__(self, pickler: MPI.Pickle) -> None:
        self._pickler, self._dumps, self.loads = pickler, pickler.dumps, pickler.loads
        self._settings: list[Any] = []
        self._out_of_band = False
        self._sort = self._sort_buffer
        self._large: dict[int, list[Any]] = {}  # the buffers of the pickles being made, by thread

    def pack(self, item: Any) -> Parcel:
        """A cell, and a body that may be the item's own memory."""
        buffers: Sequence[Any] = ()
        if type(item) in _SCALARS:
            stream = self._dumps(item)
        elif (settings := get_referents(self._pickler)) == _DEFAULTS:  # it shows them in no other way
            try:  # as dumps_oob, whose set-up takes nearly as long as pickling a small object
                stream = pickle.dumps(item, 5, buffer_callback=self._sort)
            finally:
                if self._large:
                    buffers = self._large.pop(get_ident(), ())
        else:
            if settings != self._settings:
                self._out_of_band, self._settings = self._probe(), settings
            stream, buffers = self._pickler.dumps_oob(item) if self._out_of_band else (self._dumps(item), ())
        if len(stream) > _ROOM:
            stream, buffers = b"", [stream, *buffers]
        elif not buffers:
            return _pack_cell(0, 0, False, stream), NO_BODY
        body = _join(buffers)
        return _pack_cell(len(body), len(buffers), True, stream), body

    def pack_each(self, items: Iterable[Any] | None, count: int) -> tuple[bytes, list[np.ndarray]]:
        """Cells for several peers, all flagged if any has a body."""
        listed = [None] * count if items is None else list(items)
        if len(listed) != count:
            raise ValueError(f"expecting {count} items, got {len(listed)}")
        cells, bodies, flagged = [], [], False
        for item in listed:
            cell, body = self.pack(item)
            cells.append(cell)
            bodies.append(body)
            flagged = flagged or body is not NO_BODY
        if flagged:
            cells = [
                _pack_cell(size, frames, True, data) for size, frames, _, data in map(CELL.unpack, cells)
            ]
        return b"".join(cells), bodies

    def unpack(self, cell: Cell, body: np.ndarray) -> Any:
        """The item, which may keep the body as its memory."""
        _, frames, _, stream = cell
        if not frames:
            return self.loads(stream) if stream else None
        buffers = _split(body, frames)
        data = stream or MPI.buffer(buffers.pop(0))
        return self._pickler.loads_oob(data, buffers) if buffers else self.loads(data)

    def copy(self, parcel: Parcel) -> Any:
        """The item anew, sharing nothing with the one that was packed."""
        packed, body = parcel
        cell = _unpack_cell(packed)
        return self.loads(cell[3]) if body is NO_BODY else self.unpack(cell, body.copy())

    def is_own_copy(self, item: Any) -> bool:
        """Whether the item would come back the same from a pickle, and nothing can change it."""
        return type(item) in _SCALARS and get_referents(self._pickler) == _DEFAULTS

    def _sort_buffer(self, buffer: pickle.PickleBuffer) -> bool:
        """Whether it is small enough to stay in the stream."""
        small = len(memory := buffer.raw()) < self._pickler.THRESHOLD
        if not small:
            self._large.setdefault(get_ident(), []).append(memory)
        return small

    def _probe(self) -> bool:
        if self._pickler.PROTOCOL in range(5):
            return False
        try:
            stream, buffers = self._pickler.dumps_oob(pickle.PickleBuffer(b"probe"))
            return bytes(self._pickler.loads_oob(stream, buffers)) == b"probe"
        except Exception:  # any complaint means that it is not a pickler of that kind
            return False


#: By `Table.is_view`: the program's, and one for modules that nothing the program does can change.
PICKLERS = Pickler(MPI.pickle), Pickler(MPI.Pickle())


def room_for(cell: Cell) -> np.ndarray:
    """Memory for a cell's body. NumPy's is aligned, and in huge pages if it is large."""
    return np.empty(cell[0], np.uint8) if cell[0] else NO_BODY


def _starts(sizes: Sequence[int]) -> list[int]:
    return list(accumulate(-(-size // _ALIGNMENT) * _ALIGNMENT for size in (8 * len(sizes), *sizes)))


def _join(frames: Sequence[Any]) -> np.ndarray:
    arrays = [np.frombuffer(frame, np.uint8) for frame in frames]
    if len(arrays) == 1:
        return arrays[0]
    sizes = [len(array) for array in arrays]
    *starts, end = _starts(sizes)
    body = np.zeros(end, np.uint8)
    body[: 8 * len(sizes)].view(np.int64)[:] = sizes
    for start, array in zip(starts, arrays, strict=True):
        body[start : start + len(array)] = array
    return body


def _split(body: np.ndarray, frames: int) -> list[Any]:
    if frames == 1:
        return [body]
    sizes = body[: 8 * frames].view(np.int64).tolist()
    return [body[start : start + size] for start, size in zip(_starts(sizes), sizes, strict=False)]


def as_vector(bodies: Sequence[np.ndarray]) -> list[Any]:
    """One argument of a vector collective for bodies that lie anywhere: the lowest, and distances from it."""
    sizes = [len(body) for body in bodies]
    if not any(sizes):
        return [NO_BODY, sizes]
    addresses = [MPI.buffer(body).address if len(body) else 0 for body in bodies]
    lowest = min(filter(None, addresses))
    distances = [address and address - lowest for address in addresses]
    return [bodies[addresses.index(lowest)], sizes, distances, MPI.BYTE]
