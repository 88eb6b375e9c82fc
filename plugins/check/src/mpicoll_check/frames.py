"""What the Python stack says of a call."""

from __future__ import annotations

import linecache
import os
import sys
from itertools import dropwhile
from traceback import walk_stack
from types import FrameType
from typing import NamedTuple


class Site(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        path = self.file.removeprefix(os.getcwd() + os.sep)
        source = linecache.getline(self.file, self.line).strip()
        return f"{path}:{self.line}: {source[:100]}" if source else f"{path}:{self.line}"


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


def origin(frame: FrameType) -> tuple[Site, FrameType | None]:
    """The program's line that led to a frame, and the frame of the lower-case method that it called."""
    pickled = None
    while frame.f_back and (module := _module(frame)).startswith(("mpicoll.", "mpicoll_")):
        if module.startswith("mpicoll.comm.objects"):
            pickled = frame
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno), pickled


def inside_component() -> bool:
    """Whether a component is making the communicator, to serve calls that have been checked already."""
    inside_out = (_module(frame) for frame, _ in walk_stack(sys._getframe()))
    callers = dropwhile(lambda module: not module.startswith("mpicoll.comm."), inside_out)
    return any(module.startswith(("mpicoll.coll.", "mpicoll.engine.")) for module in callers)
