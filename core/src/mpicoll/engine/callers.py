"""What the Python stack says of a call. Only modules that watch the program ask, so no other call pays."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import dropwhile
from types import FrameType
from typing import Any, NamedTuple

_OBJECTS = "mpicoll.comm.objects"


class Pickled(NamedTuple):
    """A lower-case call. `op` and `root` are None where it has none."""

    method: str
    op: Any
    root: Any


def pickled_call(comm: object) -> Pickled | None:
    """The lower-case call on whose behalf the current upper-case one is made on that communicator object."""
    frame: Any = sys._getframe(2)
    while frame and frame.f_globals.get("__package__") != _OBJECTS:  # inline, as it runs for every call
        frame = frame.f_back
    if not frame:
        return None
    while frame.f_back and frame.f_back.f_globals.get("__package__") == _OBJECTS:
        frame = frame.f_back
    arguments = frame.f_locals
    if arguments.get("self") is not comm:  # a module is calling those below it
        return None
    return Pickled(frame.f_code.co_name, arguments.get("op"), arguments.get("root"))


def made_by_component() -> bool:
    """Whether the communicator being made is a component's own: its constructor was called from below."""
    callers = dropwhile(lambda frame: not _is_in(frame, "mpicoll.comm."), _outwards())
    return any(_is_in(frame, ("mpicoll.coll.", "mpicoll.engine.")) for frame in callers)


def _outwards() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _is_in(frame: FrameType, packages: str | tuple[str, ...]) -> bool:
    return (frame.f_globals.get("__name__") or "").startswith(packages)
