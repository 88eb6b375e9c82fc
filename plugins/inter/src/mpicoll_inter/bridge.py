"""The private communicators behind an intercommunicator: one for this group, and one to reach the other."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from mpi4py import MPI

import mpicoll

#: The most bytes in one message. Some libraries count them in a C int.
PIECE = 1 << 30


class Items(NamedTuple):
    """A buffer by its address, which for a derived datatype may lie outside the memory that `owner` keeps."""

    address: int
    number: int
    datatype: MPI.Datatype
    owner: object = None

    @classmethod
    def of(cls, array: np.ndarray) -> Items:
        return cls(MPI.buffer(array).address, array.nbytes, MPI.BYTE, array)

    @classmethod
    def room(cls, number: int, datatype: MPI.Datatype) -> Items:
        """Fresh memory, laid out as the datatype says."""
        true_lb, true_extent = datatype.Get_true_extent()
        last = max(number - 1, 0) * datatype.extent
        memory = np.empty(abs(last) + max(true_extent, datatype.extent), np.uint8)
        return cls(MPI.buffer(memory).address - true_lb - min(last, 0), number, datatype, memory)

    def spec(self, first: int = 0, most: int | None = None) -> tuple[MPI.buffer, int, MPI.Datatype]:
        """The items from `first` on, as mpi4py takes them."""
        number = self.number - first if most is None else min(most, self.number - first)
        return MPI.buffer.fromaddress(self.address + first * self.datatype.extent, 0), number, self.datatype

    def pieces(self) -> list[tuple[MPI.buffer, int, MPI.Datatype]]:
        size = self.datatype.size
        most = max(1, PIECE // max(size, 1))
        return [self.spec(first, most) for first in range(0, self.number if size else 0, most)]


class Bridge:
    """Made by all ranks of both groups together."""

    def __init__(self, comm: MPI.Intercomm) -> None:
        # Not Dup, which would run the copy callbacks of the program's attributes.
        self._across = MPI.Intercomm(comm).Split(0, comm.rank)
        both, group = self._across.Merge(), comm.Get_group()
        self.local = mpicoll.wrap(both.Create(group))
        self.is_leader = comm.rank == 0
        both.Free()
        group.Free()

    def send(self, items: Items, to: int) -> None:
        for piece in items.pieces():
            self._across.Ssend(piece, to)  # or a root could run ahead without bound

    def recv(self, items: Items, source: int) -> None:
        for piece in items.pieces():
            self._across.Recv(piece, source)

    def swap(self, ours: Items, theirs: Items) -> None:
        """Between the two leaders."""
        sends = [self._across.Isend(piece, 0) for piece in ours.pieces()]
        self.recv(theirs, 0)
        MPI.Request.Waitall(sends)

    def free(self) -> None:
        self.local.Free()
        self._across.Free()
