"""`mpicoll rules`: check, dump, query and convert rules files, without MPI."""

import os
import sys
from collections.abc import Iterable
from enum import Enum
from typing import Annotated

import typer

from ..names import byte_count, collective_name, several, shown
from ..numbering import algorithm_number, is_sizeless
from ..rules import Finding, RulesError, RuleSet, read, to_text, write
from ..rules.findings import place
from ..rules.model import ANY, DISTRIBUTIONS, block_for, title
from ..rules.ranges import UNBOUNDED, describe
from .fitness import option_warnings, what_runs_instead

app = typer.Typer(
    help="Check, dump, query and convert Open MPI rules files.", no_args_is_help=True, rich_markup_mode=None
)

_FORMAT_NAMES = {"classic": "classic format", "v2": "version 2", "json": "JSON"}


class Format(str, Enum):
    JSON = "json"
    V2 = "v2"
    CLASSIC = "classic"


class Distribution(str, Enum):
    SINGLE_NODE = "single-node"
    ONE_PER_NODE = "one-per-node"
    MIXED = "mixed"


def _collective(written: str) -> str:
    try:
        return collective_name(written)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _bytes(written: str) -> int:
    count = byte_count(written)
    if count is None or count > UNBOUNDED:
        raise typer.BadParameter(f"{shown(written)} is not a number of bytes, such as 4096 or 4k")
    return count


File = Annotated[str, typer.Argument(metavar="FILE", help="A rules file: classic, version 2 or JSON.")]
_COLLECTIVE = typer.Option(parser=_collective, metavar="NAME", help="A collective's name or id.")
_COMM_SIZE = typer.Option(min=1, max=UNBOUNDED, show_default=False, help="The number of ranks.")


@app.command()
def check(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Rules files, in any format.")],
    strict: Annotated[bool, typer.Option("--strict", help="End with status 1 on warnings too.")] = False,
) -> None:
    """Find errors, rules that never match and options without effect. Ends with status 1 on an error."""
    passed = True
    for file in files:
        try:
            rules = read(file)
        except RulesError as error:
            _tell("error", [Finding(error.file, error.line, error.cause)])
            passed = False
            continue
        found = (*rules.warnings, *option_warnings(rules))
        rules.warnings = tuple(sorted(found, key=lambda finding: finding.line or UNBOUNDED))
        _tell("warning", rules.warnings)
        _tell("note", rules.notes)
        typer.echo(f"{_printable(file)}: {_summary(rules)}")
        passed &= not (strict and rules.warnings)
    raise typer.Exit(0 if passed else 1)


@app.command()
def dump(
    file: File,
    collective: Annotated[str | None, _COLLECTIVE] = None,
    comm_size: Annotated[int | None, _COMM_SIZE] = None,
) -> None:
    """Show the rules with the ranges that they really cover: all, or those of a collective or a size."""
    typer.echo(_read(file).dump(collective, comm_size) or "no rules")


@app.command()
def query(
    file: File,
    collective: Annotated[str, _COLLECTIVE],
    comm_size: Annotated[int, _COMM_SIZE],
    rule_bytes: Annotated[
        int | None,
        typer.Option(
            "--bytes",
            parser=_bytes,
            metavar="SIZE",
            help="The size as rules count it: for allgather, alltoall, gather and scatter, all blocks.",
        ),
    ] = None,
    distribution: Annotated[
        Distribution | None,
        typer.Option(
            case_sensitive=False, help="How the ranks are placed. By default, each way that matters."
        ),
    ] = None,
) -> None:
    """Show the algorithm and settings that the rules give one call."""
    rules = _read(file)
    if is_sizeless(collective):
        if rule_bytes:
            _tell("note", [Finding("mpicoll", 0, f"{collective} is always looked up at 0 bytes")])
        rule_bytes = 0
    elif rule_bytes is None:
        raise typer.BadParameter(f"{collective} is looked up by message size", param_hint="--bytes")
    answers = {
        placed.value: _answer(rules, collective, comm_size, rule_bytes, placed.value)
        for placed in ([distribution] if distribution else Distribution)
    }
    if len(set(answers.values())) == 1:
        typer.echo(answers.popitem()[1])
    else:
        for placed, answer in answers.items():
            typer.echo("\n  ".join([f"{placed}:", *answer.split("\n")]))


@app.command()
def convert(
    file: File,
    target: Annotated[str | None, typer.Argument(metavar="[OUTPUT]", help="The same as -o.")] = None,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    to: Annotated[
        Format | None,
        typer.Option(
            case_sensitive=False,
            help="By default JSON, but for an output file not named *.json: classic, or v2 if it needs that.",
        ),
    ] = None,
    lossy: Annotated[
        bool, typer.Option("--lossy", help="Write even if the format cannot hold everything.")
    ] = False,
) -> None:
    """Write the rules in another format, with the same answers. Comments are not carried over."""
    if target and output:
        raise typer.BadParameter("name the output file once", param_hint="-o")
    output = output or target
    rules = _read(file)
    if output and os.path.isfile(output) and os.path.samefile(file, output):
        raise typer.BadParameter("that is the input file, which would lose its comments", param_hint="-o")
    format = to.value if to else _usual_format(rules, output)
    losses: list[Finding] = []
    text = to_text(rules, format, on_loss=losses.append)
    _tell("warning" if lossy else "error", losses)
    if losses and not lossy:
        sys.exit("mpicoll: nothing was written; choose another format, or accept the losses with --lossy")
    if output:
        write(rules, output, format, on_loss=losses.append)
    else:
        typer.echo(text, nl=False)


def _read(file: str) -> RuleSet:
    rules = read(file)
    _tell("warning", rules.warnings)
    return rules


def _tell(kind: str, findings: Iterable[Finding]) -> None:
    """As a compiler does, so that editors can jump to the line."""
    for file, line, text in findings:
        typer.echo(_printable(f"{place(file, line)}: {kind}: {text}"), err=True)


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _summary(rules: RuleSet) -> str:
    blocks = [block for listed in rules.blocks.values() for block in listed]
    counts = [
        several(len(rules.blocks), "collective"),
        several(len(blocks), "block"),
        several(sum(len(block.rules) for block in blocks), "rule"),
    ]
    verdict = "valid, with warnings" if rules.warnings else "valid"
    return f"{verdict} ({_FORMAT_NAMES[rules.format]}): {', '.join(counts)}"


def _answer(rules: RuleSet, collective: str, comm_size: int, rule_bytes: int, distribution: str) -> str:
    placed = distribution if distribution in DISTRIBUTIONS else ANY
    block = block_for(rules, collective, comm_size, placed)
    rule = rules.query(collective, comm_size, rule_bytes, placed)
    if block is None or rule is None:
        return "no rule matches: the default choice holds"
    origin = f"{rule.origin}, for {describe(rule.min_bytes, rule.max_bytes, 'bytes')} on {title(block)}"
    if rule.algorithm is None:
        fields: dict[str, object] = {"algorithm": "ignore (0): the default choice holds"}
    else:
        number = algorithm_number(collective, rule.algorithm)
        fields = {
            "algorithm": rule.algorithm + (f" ({number})" if number else ""),
            "faninout": rule.faninout,
            "segsize": rule.segsize,
            "max_requests": "not stated" if rule.max_requests is None else rule.max_requests,
        }
        if instead := what_runs_instead(collective, rule, comm_size):
            fields["but"] = instead
    return "\n".join(f"{name:<13}{value}" for name, value in {**fields, "rule": _printable(origin)}.items())


def _usual_format(rules: RuleSet, output: str | None) -> str:
    if output is None or output.lower().endswith(".json"):
        return "json"
    every_rule = (rule for blocks in rules.blocks.values() for block in blocks for rule in block.rules)
    return "v2" if any(rule.max_requests for rule in every_rule) else "classic"
