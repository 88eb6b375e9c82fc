"""What a proof can find, and how it is told."""

from __future__ import annotations

import linecache
from enum import Enum
from typing import NamedTuple

from ..program import Line


class Kind(Enum):
    WRONG_BLOCK = "wrong block"
    MISSING_BLOCK = "missing block"
    OPERAND_ORDER = "lost operand order"
    BITS_DIFFER = "bits differ between ranks"
    DEADLOCK = "deadlock"
    UNMATCHED = "unmatched message"
    UNWRITTEN = "read of unwritten memory"
    IN_FLIGHT = "write to a block in flight"
    EARLY_EXIT = "barrier left early"
    INVALID = "invalid schedule"


class Fault(NamedTuple):
    """The first thing found wrong, on the fewest ranks that show it."""

    kind: Kind
    size: int  # on an intercommunicator, of both groups together
    rank: int
    step: int | None  # of that rank's sends, receives, copies and reductions, from 1
    line: Line
    detail: str
    case: str

    def __str__(self) -> str:
        step = f", step {self.step}" if self.step else ""
        lines = [
            f"{self.kind.value} on {self.case}",
            f"  rank {self.rank}{step}: {self.detail}",
            "  {}:{}".format(*self.line),
        ]
        if source := linecache.getline(*self.line).strip():
            lines.append(f"    {source}")
        return "\n".join(lines)


class Site(NamedTuple):
    """An instruction of one rank's program; None where no single one is to blame."""

    rank: int
    at: int | None = None


class Refuted(Exception):
    """Ends a proof. `prove` makes a Fault of it."""

    def __init__(self, kind: Kind, site: Site, detail: str, line: Line | None = None) -> None:
        self.kind, self.site, self.detail, self.line = kind, site, detail, line
