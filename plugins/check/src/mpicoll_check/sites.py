"""Where in the program a rank is."""

from __future__ import annotations

import linecache
import os
from types import FrameType
from typing import NamedTuple


class Site(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        path = self.file.removeprefix(os.getcwd() + os.sep)
        source = linecache.getline(self.file, self.line).strip()
        return f"{path}:{self.line}: {source[:100]}" if source else f"{path}:{self.line}"


def site_of(frame: FrameType) -> Site:
    """The program's line that led to a frame."""
    while frame.f_back and (frame.f_globals.get("__name__") or "").startswith(("mpicoll.", "mpicoll_")):
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno)
