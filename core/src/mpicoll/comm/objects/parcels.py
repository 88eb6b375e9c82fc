"""A pickled object on its way: a cell of fixed size, and a body for what does not fit there.

Most objects fit in the cell, and so travel in one collective. A large array is its own body, sent from where
it lies. A body of several frames starts with their sizes.
"""

from __future__ import annotations

import gc
import pickle
from collections.abc import Sequence
from itertools import accumulate
from struct import Struct
from typing import Any

import numpy as np
from mpi4py import MPI

#: Bytes of body; frames in it; bytes of the pickle stream here (0: it is the first frame); whether any of the
#: sender's cells in this call has a body; the stream.
CELL = Struct("=qIH?x240s")
_ROOM = 240
_ALIGNMENT = 64
_SCALARS = {type(None), bool, int, float, complex, str, bytes}

NO_BODY = np.empty(0, np.uint8)
EMPTY_CELL = bytes(CELL.size)  # unpacks to None

Cell = tuple[int, int, int, bool, bytes]


class Pickler:
    """One of mpi4py's picklers, with protocol 5's out-of-band buffers wherever its settings allow them."""

    def __init__(self, pickler: MPI.Pickle) -> None:
        self._pickler = pickler
        self._settings: list[Any] = []
        self._out_of_band = False

    def pack(self, item: Any) -> tuple[bytes, np.ndarray]:
        """A cell, and a body that may be the item's own memory."""
        buffers: Sequence[Any] = ()
        if type(item) in _SCALARS or not self._allows_out_of_band():
            stream = self._pickler.dumps(item)
        else:
            stream, buffers = self._pickler.dumps_oob(item)
        if len(stream) > _ROOM:
            stream, buffers = b"", [stream, *buffers]
        body = _join(buffers) if buffers else NO_BODY
        return CELL.pack(len(body), len(buffers), len(stream), False, stream), body

    def unpack(self, cell: Cell, body: np.ndarray = NO_BODY) -> Any:
        """The item, which may keep the body as its memory."""
        _, frames, length, _, stream = cell
        if not frames:
            return self._pickler.loads(stream[:length]) if length else None
        buffers = _split(body, frames)
        data = stream[:length] if length else MPI.buffer(buffers.pop(0))
        return self._pickler.loads_oob(data, buffers) if buffers else self._pickler.loads(data)

    def _allows_out_of_band(self) -> bool:
        settings = gc.get_referents(self._pickler)  # its functions, which it shows in no other way
        if settings != self._settings:
            self._settings, self._out_of_band = settings, self._probe()
        return self._out_of_band

    def _probe(self) -> bool:
        if self._pickler.PROTOCOL in range(5):
            return False
        try:
            stream, buffers = self._pickler.dumps_oob(pickle.PickleBuffer(b"probe"))
            return bytes(self._pickler.loads_oob(stream, buffers)) == b"probe"
        except Exception:  # any complaint means that it is not a pickler of that kind
            return False


OWN_PICKLER = Pickler(MPI.Pickle())  # whatever the program does to MPI.pickle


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
