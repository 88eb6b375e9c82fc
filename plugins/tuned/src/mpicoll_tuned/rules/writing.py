"""From a rule set to a file in any of the three formats."""

import json
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..numbering import ALIASES, COLLECTIVE_NAMES, IGNORE, algorithm_number
from .classic import VERSION_2
from .findings import Finding, Findings, RulesError
from .jsonrules import VERSION
from .model import ANY, MAX_SETTING, Block, Rule, RuleSet, changes
from .ranges import UNBOUNDED, winners
from .reading import MAX_BYTES
from .review import reachable_blocks

FORMATS = ("json", "v2", "classic")

OnLoss = Callable[[Finding], object]


def to_text(rules: RuleSet, format: str = "json", *, on_loss: OnLoss | None = None) -> str:
    """The content of a file that gives the same answers. Rules that can never match may be left out.

    What the format cannot hold is a RulesError, unless `on_loss` is there to be told of it.
    """
    if format not in FORMATS:
        raise RulesError("", 0, f"no format is called {format!r}; choose from {', '.join(FORMATS)}")
    losses = Findings(rules.file)
    lines, size = [], 0
    for line in _json_lines(rules) if format == "json" else _classic_lines(rules, format, losses):
        lines.append(line + "\n")
        size += len(line) + 1
        if size > MAX_BYTES:
            raise RulesError(
                rules.file, 0, f"as {format}, the rules would pass the {MAX_BYTES >> 20} MiB limit"
            )
    for loss in losses.in_order():
        if on_loss is None:
            raise RulesError(*loss)
        on_loss(loss)
    return "".join(lines)


def write(
    rules: RuleSet, path: str | os.PathLike[str], format: str = "json", *, on_loss: OnLoss | None = None
) -> None:
    """Write `to_text` atomically: a job that starts meanwhile reads the old file or the new one."""
    text = to_text(rules, format, on_loss=on_loss)
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_text(text, encoding="utf-8")  # such as /dev/stdout, which must stay what it is
        else:
            _replace(Path(os.path.realpath(path)), text)
    except OSError as error:
        raise RulesError(os.fspath(path), 0, f"cannot write the rules file: {error.strerror}") from None


def _replace(target: Path, text: str) -> None:
    draft = target.with_name(f".rules-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _json_lines(rules: RuleSet) -> Iterator[str]:
    """In the spelling of Open MPI's reader, with one rule to a line."""
    yield from ("{", f'  "rule_file_version": {VERSION},', '  "module": "tuned",', '  "collectives": {')
    for (collective, listed), after_collective in zip(rules.blocks.items(), _commas(len(rules.blocks))):
        yield f'    "{collective}": ['
        blocks = [block for block in listed if block.min_ranks <= block.max_ranks]
        for block, after_block in zip(blocks, _commas(len(blocks))):
            head = _bounds("comm_size", block.min_ranks, block.max_ranks)
            if block.distribution != ANY:
                head["comm_rank_distribution"] = block.distribution
            yield "      " + json.dumps({**head, "rules": []}).removesuffix("]}")
            kept = [rule for rule in block.rules if rule.min_bytes <= rule.max_bytes]
            for rule, after_rule in zip(kept, _commas(len(kept))):
                yield f"        {json.dumps(_json_rule(collective, rule))}{after_rule}"
            yield "      ]}" + after_block
        yield "    ]" + after_collective
    yield from ("  }", "}")


def _json_rule(collective: str, rule: Rule) -> dict[str, object]:
    # The number is the only spelling that all versions of Open MPI share for a renamed algorithm.
    renamed = any((owner, name) == (collective, rule.algorithm) for (owner, _), name in ALIASES.items())
    fields = _bounds("msg_size", rule.min_bytes, rule.max_bytes)
    fields["alg"] = algorithm_number(collective, rule.algorithm) if renamed else rule.algorithm or IGNORE
    fields |= {
        key: value for key, value in (("faninout", rule.faninout), ("seg_size", rule.segsize)) if value
    }
    return fields if rule.max_requests is None else fields | {"reqs": rule.max_requests}


def _bounds(key: str, low: int, high: int) -> dict[str, object]:
    return {f"{key}_min": low} | ({f"{key}_max": high} if high < UNBOUNDED else {})


def _commas(count: int) -> list[str]:
    return [","] * (count - 1) + [""]


def _classic_lines(rules: RuleSet, format: str, losses: Findings) -> Iterator[str]:
    if format == "v2":
        yield VERSION_2
    yield _noted(len(rules.blocks), "collectives")
    for collective, blocks in rules.blocks.items():
        steps = _size_steps(collective, blocks, losses)
        yield from ("", _noted(COLLECTIVE_NAMES.index(collective), collective))
        yield _noted(len(steps), "communicator sizes")
        written: dict[int, list[str]] = {}  # a wide block comes again after each narrow one inside it
        for size, block in steps:
            if id(block) not in written:
                written[id(block)] = list(_classic_rules(collective, block, format, losses))
            yield _noted(size, "ranks")
            yield from written[id(block)]


def _size_steps(collective: str, blocks: Sequence[Block], losses: Findings) -> list[tuple[int, Block | None]]:
    """The block that holds from each communicator size on. One for any placement goes before the others."""
    live = sorted((blocks[i] for i in sorted(reachable_blocks(blocks))), key=lambda b: b.distribution != ANY)
    for block in live:
        if block.distribution != ANY:
            losses.add(
                block.line,
                f"only JSON can tie this block of {collective} to {block.distribution}: "
                "it would hold for any placement, where no other block does",
            )
    found = winners([(block.min_ranks if block.min_ranks > 1 else 0, block.max_ranks) for block in live])
    steps = [(size, None if i is None else live[i]) for size, i in found if size <= MAX_SETTING]
    # The first block also serves all smaller communicators, so it may keep the size that it was listed with.
    first = steps[0][1]
    listed = max(first.listed_size or 1, 1) if first else 1
    steps[0] = (listed if len(steps) == 1 or listed < steps[1][0] else 1, first)
    return steps if live else []


def _classic_rules(collective: str, block: Block | None, format: str, losses: Findings) -> Iterator[str]:
    table = changes(block.rules if block else ())
    requests = ", request limit" if format == "v2" else ""
    yield _noted(len(table), f"rules: bytes, algorithm, fan-in/out, segment size{requests}")
    for size, answer in table:
        rule = answer or Rule(None)
        number = algorithm_number(collective, rule.algorithm)
        if number is None:
            text = f"only JSON can name {rule.algorithm} for {collective}: it would become algorithm 0"
            losses.add(rule.line, text)
            rule, number = Rule(None), 0
        columns = [size, number, rule.faninout, rule.segsize]
        if format == "v2" and rule.max_requests is not None:
            columns.append(rule.max_requests)
        elif rule.max_requests:
            losses.add(
                rule.line, f"the classic format has no place for the request limit {rule.max_requests}"
            )
        yield _noted(" ".join(map(str, columns)), rule.algorithm or IGNORE)


def _noted(value: object, comment: str) -> str:
    return f"{value!s:<23} # {comment}"
