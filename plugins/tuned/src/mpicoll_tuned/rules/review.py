"""Finding the rules that can never be chosen, and those that Open MPI cannot follow."""

from collections.abc import Mapping, Sequence

from ..names import several
from ..numbering import AFTER_5_0, algorithm_number, is_sizeless
from .findings import Report
from .model import Block, Rule, covered_ranks
from .ranges import winners


def review(collectives: Mapping[str, Sequence[Block]], report: Report, *, classic: bool) -> None:
    for collective, blocks in collectives.items():
        reachable = reachable_blocks(blocks)
        live: list[Rule] = []
        for index, block in enumerate(blocks):
            if index in reachable:
                live += _reachable_rules(collective, block.rules, report, classic)
            else:
                why = _why(block.min_ranks, block.max_ranks, "communicator size", "block", classic)
                report.warnings.add(
                    block.line, f"unreachable: this block of {collective} can never match: {why}"
                )
        if is_sizeless(collective):
            _warn_of_sizes(collective, [rule for rule in live if rule.min_bytes], report)
        for name, line in {rule.algorithm: rule.line for rule in reversed(live)}.items():
            if algorithm_number(collective, name) is None:
                report.notes.add(
                    line, f"only mpicoll knows {name} for {collective}; Open MPI skips such a rule"
                )
            elif (collective, name) in AFTER_5_0:
                report.notes.add(line, f"Open MPI 5.0 does not have {name} for {collective}")


def reachable_blocks(blocks: Sequence[Block]) -> set[int]:
    """The indices of the blocks that some communicator gets."""
    return {index for index, parts in enumerate(covered_ranks(blocks)) if parts}


def _reachable_rules(collective: str, rules: Sequence[Rule], report: Report, classic: bool) -> list[Rule]:
    chosen = {index for _, index in winners([(rule.min_bytes, rule.max_bytes) for rule in rules])}
    for index, rule in enumerate(rules):
        if index not in chosen:
            why = _why(rule.min_bytes, rule.max_bytes, "message size", "rule", classic)
            report.warnings.add(rule.line, f"unreachable: this rule of {collective} can never match: {why}")
    return [rule for index, rule in enumerate(rules) if index in chosen]


def _warn_of_sizes(collective: str, sized: Sequence[Rule], report: Report) -> None:
    if sized:
        others = f"; nor can {len(sized) - 1} more, down to line {sized[-1].line}" if len(sized) > 1 else ""
        report.warnings.add(
            sized[0].line,
            f"unreachable: this rule, from {several(sized[0].min_bytes, 'byte')} up, can never match, "
            f"because {collective} is always looked up at 0 bytes{others}",
        )


def _why(low: int, high: int, size: str, thing: str, classic: bool) -> str:
    if classic:
        return f"{size}s must rise from {thing} to {thing}"
    return (
        f"its least {size} is above its greatest" if low > high else f"earlier {thing}s take all its {size}s"
    )
