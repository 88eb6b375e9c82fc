"""What the ranks report, and the rules that follow from it."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ..rules import UNBOUNDED, Block, Rule, RuleSet
from ..rules.model import ANY, ONE_PER_NODE, SINGLE_NODE, block_for, changes, matches
from .contest import DEFAULT, Outcome
from .plan import Question


class Job(NamedTuple):
    ranks: int
    distribution: str
    library: str
    oversubscribed: bool


class Answer(NamedTuple):
    question: Question
    outcome: Outcome


class Wrong(NamedTuple):
    """A candidate gave a wrong result."""

    collective: str
    algorithm: str
    size: int


Event = Job | Answer | Wrong
#: The job comes first.
Events = Generator[Event, None, None]


@dataclass
class Results:
    job: Job
    answers: list[Answer] = field(default_factory=list)
    wrong: list[Wrong] = field(default_factory=list)

    def record(self, event: Event) -> None:
        """A later answer to a question takes the place of the earlier one."""
        if isinstance(event, Wrong):
            self.wrong.append(event)
        elif isinstance(event, Answer):
            asked = [answer.question for answer in self.answers]
            at = asked.index(event.question) if event.question in asked else len(asked)
            self.answers[at : at + 1] = [event]

    def runs(self) -> Iterator[tuple[str, Rule, list[Answer]]]:
        """Yield (collective, rule, its answers), joining neighbouring sizes that chose alike."""
        banned = {(each.collective, each.algorithm) for each in self.wrong}
        runs: list[tuple[str, Rule, list[Answer]]] = []
        for question, outcome in self.answers:
            if (question.collective, outcome.choice.algorithm) in banned:  # though it was right at this size
                outcome = Outcome(DEFAULT, outcome.baseline, outcome.baseline)
            rule = outcome.choice._replace(min_bytes=question.min_bytes, max_bytes=question.max_bytes)
            answers = [Answer(question, outcome)]
            if runs and runs[-1][0] == question.collective and _continues(runs[-1][1], rule):
                _, before, earlier = runs.pop()
                rule, answers = rule._replace(min_bytes=before.min_bytes), earlier + answers
            runs.append((question.collective, rule, answers))
        return iter(runs)

    def merged_into(self, old: RuleSet) -> RuleSet:
        """The old rules, changed only for this job's size and placement, and for the sizes measured."""
        measured: dict[str, list[Rule]] = {}
        for collective, rule, _ in self.runs():
            measured.setdefault(collective, []).append(rule)
        merged = RuleSet()
        for collective in {**old.blocks, **measured}:
            blocks = old.blocks.get(collective, [])
            if collective in measured:
                blocks = _with_block(old, collective, self.job, measured[collective])
            if blocks:
                merged.blocks[collective] = blocks
        return merged


def _continues(before: Rule, rule: Rule) -> bool:
    widened = before._replace(min_bytes=rule.min_bytes, max_bytes=rule.max_bytes)
    return before.max_bytes + 1 == rule.min_bytes and widened == rule


def _with_block(old: RuleSet, collective: str, job: Job, measured: Sequence[Rule]) -> list[Block]:
    def is_own(block: Block, distribution: str) -> bool:
        return (block.min_ranks, block.max_ranks, block.distribution) == (job.ranks, job.ranks, distribution)

    before = block_for(old, collective, job.ranks, job.distribution)
    rules = _without_overlaps([*measured, *(before.rules if before else ())])
    others = [block for block in old.blocks.get(collective, ()) if not is_own(block, job.distribution)]
    if not rules and not any(matches(block, job.ranks, job.distribution) for block in others):
        return others
    first = []
    if job.distribution == ANY:  # a mixed placement has no name of its own, and must not hide the other two
        for placed in (SINGLE_NODE, ONE_PER_NODE):
            block = block_for(old, collective, job.ranks, placed)
            if block and block.distribution == placed:
                first.append(Block(block.rules, job.ranks, job.ranks, placed))
                others = [other for other in others if not is_own(other, placed)]
    return [*first, Block(rules, job.ranks, job.ranks, job.distribution), *others]


def _without_overlaps(rules: Sequence[Rule]) -> list[Rule]:
    """The same answers, with no rule at all where the default stack is to serve."""
    kept: list[Rule] = []
    for (low, rule), (above, _) in pairwise([*changes(rules), (UNBOUNDED + 1, None)]):
        if rule and rule.algorithm:
            piece = rule._replace(min_bytes=low, max_bytes=above - 1, file="", line=0)
            if kept and _continues(kept[-1], piece):
                piece = piece._replace(min_bytes=kept.pop().min_bytes)
            kept.append(piece)
    return kept
