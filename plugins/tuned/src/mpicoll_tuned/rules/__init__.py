"""Open MPI's dynamic rules: read, build, query, dump and write them. Needs no MPI."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .findings import Finding, RulesError
from .model import Block, MessageRules, Rule, RuleSet, distribution_of
from .ranges import UNBOUNDED

if TYPE_CHECKING:
    from .reading import parse, read
    from .writing import to_text, write

__all__ = [
    "UNBOUNDED",
    "Block",
    "Finding",
    "MessageRules",
    "Rule",
    "RuleSet",
    "RulesError",
    "distribution_of",
    "parse",
    "read",
    "to_text",
    "write",
]

# Every job imports this package, but few have a rules file, and only one rank reads it.
_ON_DEMAND = {"parse": ".reading", "read": ".reading", "to_text": ".writing", "write": ".writing"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _ON_DEMAND:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_ON_DEMAND[name], __name__), name)
