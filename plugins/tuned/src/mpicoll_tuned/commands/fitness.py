"""Where an algorithm would not run as its rule says. Unlike reading a file, this loads the algorithms."""

from collections.abc import Iterator

from mpicoll.schedule import Shape

from .. import catalog
from ..rules import Finding, Rule, RuleSet
from ..rules.findings import Findings
from ..rules.model import covered_bytes, covered_ranks

# A rule's field, its key in JSON, and the options of an algorithm that it sets.
_FIELDS = (
    ("faninout", "faninout", {"fanout", "radix"}),
    ("segsize", "seg_size", {"segment"}),
    ("max_requests", "reqs", {"max_requests"}),
)


def option_warnings(rules: RuleSet) -> tuple[Finding, ...]:
    """Each is given once, since generated files repeat the same options in every rule."""
    lines: dict[str, list[int]] = {}
    for collective, rule in _live_rules(rules):
        for text in _idle_options(collective, rule, json=rules.format == "json"):
            lines.setdefault(text, []).append(rule.line)
    findings = Findings(rules.file)
    for text, (first, *others) in lines.items():
        findings.add(
            first, text + (f"; so too in {len(others)} more, down to line {others[-1]}" if others else "")
        )
    return findings.in_order()


def what_runs_instead(collective: str, rule: Rule, comm_size: int) -> str | None:
    """None if the rule's algorithm runs on that many ranks, given an operator that suits it."""
    algorithm = catalog.find(collective, rule.algorithm or "")
    if algorithm is None:
        return None
    shape = Shape(collective, 0, comm_size)
    if missing := algorithm.lacks(shape):
        other = catalog.substitute(shape)
        instead = other.name if other else "the next component"
        return f"{algorithm.name} needs {missing}, so {instead} runs instead"
    return (
        catalog.radix_too_low(algorithm.name) if rule.faninout == 1 and "radix" in algorithm.options else None
    )


def _live_rules(rules: RuleSet) -> Iterator[tuple[str, Rule]]:
    for collective, blocks in rules.blocks.items():
        for block, ranks in zip(blocks, covered_ranks(blocks)):
            for rule, sizes in zip(block.rules, covered_bytes(block.rules, collective)):
                if ranks and sizes:
                    yield collective, rule


def _idle_options(collective: str, rule: Rule, json: bool) -> Iterator[str]:
    if rule.algorithm is None or not (rule.faninout or rule.segsize or rule.max_requests):
        return
    algorithm = catalog.find(collective, rule.algorithm)
    options = set(algorithm.options if algorithm else ())  # native has none
    for field, key, sets in _FIELDS:
        if getattr(rule, field) and not sets & options:
            yield f"{key if json else field} has no effect on mpicoll's {rule.algorithm} for {collective}"
    if rule.faninout == 1 and "radix" in options:
        yield f"faninout of {collective}: {catalog.radix_too_low(rule.algorithm)}"
