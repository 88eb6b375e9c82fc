"""A conformance suite for components, to be called from any pytest run. See docs/plugins.md."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..schedule.proof import Fault, Kind, Proof, prove
from .conformance import SLOTS as SLOTS
from .conformance import Served, assert_conforms, assert_proved, assert_topo_conforms

if TYPE_CHECKING:
    from .calls import RandomCall, legal_slots

__all__ = [
    "Fault",
    "Kind",
    "Proof",
    "RandomCall",
    "Served",
    "assert_conforms",
    "assert_proved",
    "assert_topo_conforms",
    "legal_slots",
    "prove",
]


def __getattr__(name: str) -> Any:
    if name in ("RandomCall", "legal_slots"):  # for use on ranks: importing them starts MPI
        return getattr(import_module(".calls", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
