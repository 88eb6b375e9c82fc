"""How the ranks of a communicator come to map each other's shared memory.

A process has one segment for all its communicators, and maps each peer's once. Both last as long as some
communicator uses them.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

from . import settings
from ._sm import Segment

if TYPE_CHECKING:
    from mpi4py import MPI

SHM_FOLDER = "/dev/shm"

Opener = Callable[[str], int]


class Attached(NamedTuple):
    """By rank. There are process ids only if single copy works between all of them."""

    segments: tuple[Segment, ...]
    pids: tuple[int, ...] | None


class Card(NamedTuple):
    """Where to find a segment. The nonce tells it from whatever has the same numbers in another container."""

    pid: int
    nonce: int
    fd: int
    address: int


_own: WeakValueDictionary[Opener, Segment] = WeakValueDictionary()
_mapped: WeakValueDictionary[int, Segment] = WeakValueDictionary()  # by nonce
_lock = Lock()


def attach(comm: MPI.Intracomm) -> Attached | None:
    """Collective: all ranks get the best means that all of them have."""
    for opener in (_open_memfd, _open_shm_file):
        try:
            attached = _attach_by(comm, opener)
        except Unavailable as reason:
            settings.log.verbose(1, f"no shared memory by {opener.__name__.removeprefix('_open_')}: {reason}")
        else:
            how = "with" if attached.pids else "without"
            settings.log.verbose(10, f"{len(attached.segments)} ranks share memory, {how} single copy")
            return attached
    return None


class Unavailable(Exception):
    """Raised on all ranks together."""


def _attach_by(comm: MPI.Intracomm, opener: Opener) -> Attached:
    card: Card | str
    try:
        own = _own_segment(opener)
        card = Card(os.getpid(), *own.place())
    except OSError as error:
        card = str(error)
    try:
        cards = comm.allgather(card)
        _raise_first_complaint(cards)
        verdict: bool | str
        try:
            segments = tuple(_map(each) for each in cards)
            verdict = settings.single_copy.value and all(
                segment.probe(each.pid, each.address) for segment, each in zip(segments, cards)
            )
        except OSError as error:
            verdict = str(error)
        verdicts = comm.allgather(verdict)
        _raise_first_complaint(verdicts)
    finally:
        if opener is _open_shm_file and isinstance(card, Card):
            _unlink(card.nonce)
    return Attached(segments, tuple(each.pid for each in cards) if all(verdicts) else None)


def _raise_first_complaint(answers: list[object]) -> None:
    for rank, answer in enumerate(answers):
        if isinstance(answer, str):
            raise Unavailable(f"rank {rank}: {answer}")


def _name(nonce: int) -> str:
    return f"mpicoll-sm-{nonce:016x}"


def _open_memfd(name: str) -> int:
    if not hasattr(os, "memfd_create"):
        raise OSError("this Python has no memfd_create")
    return os.memfd_create(name)


def _open_shm_file(name: str) -> int:
    return os.open(f"{SHM_FOLDER}/{name}", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)


def _unlink(nonce: int) -> None:
    with suppress(OSError):
        os.unlink(f"{SHM_FOLDER}/{_name(nonce)}")


def _own_segment(opener: Opener) -> Segment:
    with _lock:
        segment = _own.get(opener)
        if segment is None:
            nonce = int.from_bytes(os.urandom(8), "little")
            fd = opener(_name(nonce))
            try:
                os.fchmod(fd, 0o600)
                segment = _own[opener] = _mapped[nonce] = Segment(fd, nonce, settings.lanes.value, own=True)
            except OSError:
                _unlink(nonce)
                raise
            finally:
                os.close(fd)
        return segment


def _map(card: Card) -> Segment:
    with _lock:
        segment = _mapped.get(card.nonce)
        if segment is None:
            fd = os.open(_path(card), os.O_RDONLY)
            try:
                segment = _mapped[card.nonce] = Segment(fd, card.nonce, settings.lanes.value, own=False)
            finally:
                os.close(fd)
        return segment


def _path(card: Card) -> str:
    """The owner's descriptor if we can see it, which works for a file without a name; else the name."""
    descriptor = f"/proc/{card.pid}/fd/{card.fd}"
    with suppress(OSError):
        if _name(card.nonce) in os.readlink(descriptor):
            return descriptor
    return f"{SHM_FOLDER}/{_name(card.nonce)}"


def _close_files() -> None:
    for segment in _own.values():
        segment.close_file()


# A child has none of the mappings. Without the descriptors too, it cannot keep the memory alive.
os.register_at_fork(after_in_child=_close_files)
