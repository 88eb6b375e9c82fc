"""A pickled object on its way: a cell of fixed size, and a body for what does not fit there.

Most objects fit in the cell, and so travel in one collective. A large array is its own body, sent from where
it lies. A body of several frames starts with their sizes.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from gc import get_referents
from itertools import accumulate
from struct import Struct
from typing import Any

import numpy as np
from mpi4py import MPI

#: Bytes of body; frames in it; whether any of the sender's cells in this call has a body; the pickle stream,
#: unless that is the first frame.
CELL = Struct("=qI?243p")
_ROOM = 242
_ALIGNMENT = 64
_SCALARS = {type(None), bool, int, float, complex, str, bytes}

NO_BODY = np.empty(0, np.uint8)
EMPTY_CELL = bytes(CELL.size)  # unpacks to None

Cell = tuple[int, int, bool, bytes]
Parcel = tuple[bytes, np.ndarray]


class Pickler:
    """One of mpi4py's picklers, with protocol 5's out-of-band buffers wherever its settings allow them."""

    def __init__(self, pickler: MPI.Pickle) -> None:
        self._pickler, self._dumps, self.loads = pickler, pickler.dumps, pickler.loads
        self._settings: list[Any] = []
        self._out_of_band = False

    def pack(self, item: Any) -> Parcel:
        """A cell, and a body that may be the item's own memory."""
        buffers: Sequence[Any] = ()
        if type(item) in _SCALARS:
            stream = self._dumps(item)
        else:
            if (settings := get_referents(self._pickler)) != self._settings:  # it shows them in no other way
                self._settings, self._out_of_band = settings, self._probe()
            stream, buffers = self._pickler.dumps_oob(item) if self._out_of_band else (self._dumps(item), ())
        if len(stream) > _ROOM:
            stream, buffers = b"", [stream, *buffers]
        if not buffers:
            return CELL.pack(0, 0, False, stream), NO_BODY
        body = _join(buffers)
        return CELL.pack(len(body), len(buffers), False, stream), body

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
        cell = CELL.unpack(parcel[0])
        return self.unpack(cell, parcel[1].copy()) if cell[1] else self.loads(cell[3])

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
