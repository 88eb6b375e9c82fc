"""What the Python stack says of a call. Only modules that watch the program ask, so no other call pays."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import dropwhile
from types import FrameType
from typing import Any, NamedTuple


class Pickled(NamedTuple):
    """A lower-case call. `op` and `root` are None where it has none."""

    method: str
    op: Any
    root: Any


def _outwards() -> Iterator[tuple[str, FrameType]]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame.f_globals.get("__name__") or "", frame
        frame = frame.f_back


def pickled_call() -> Pickled | None:
    """The program's lower-case call on whose behalf the current upper-case one is made."""
    outermost = None
    for module, frame in _outwards():
        if not module.startswith(("mpicoll.", "mpicoll_")):
            break
        if module.startswith("mpicoll.comm.objects"):
            outermost = frame
    if outermost is None:
        return None
    arguments = outermost.f_locals
    return Pickled(outermost.f_code.co_name, arguments.get("op"), arguments.get("root"))


def made_by_component() -> bool:
    """Whether the communicator being made is a component's own: its constructor was called from below."""
    modules = (module for module, _ in _outwards())
    callers = dropwhile(lambda module: not module.startswith("mpicoll.comm."), modules)
    return any(module.startswith(("mpicoll.coll.", "mpicoll.engine.")) for module in callers)
