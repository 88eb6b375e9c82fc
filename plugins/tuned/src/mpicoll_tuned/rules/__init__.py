"""Open MPI's dynamic rules: read, build, query, dump and write them. Needs no MPI."""

from .findings import Finding, RulesError
from .model import Block, MessageRules, Rule, RuleSet, distribution_of
from .ranges import UNBOUNDED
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
