"""From a file in any of the three formats to a rule set."""

import io
import os

from .classic import ClassicReader
from .findings import Report, RulesError
from .jsonrules import JsonReader
from .jsontext import is_json
from .model import RuleSet
from .review import review

MAX_BYTES = 16 << 20


def read(path: str | os.PathLike[str]) -> RuleSet:
    """Read a rules file. Every fault, a missing file too, is a RulesError."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RulesError(name, 0, f"cannot read the rules file: {error.strerror}") from None
    return parse(data, name)


def parse(data: bytes | str, file: str = "<rules>") -> RuleSet:
    """Read the content of a rules file. `file` is what messages and rules name as their origin."""
    report = Report(file)
    data = data.encode(errors="replace") if isinstance(data, str) else data
    if len(data) > MAX_BYTES:
        raise report.error(0, f"a rules file may hold at most {MAX_BYTES >> 20} MiB")
    if b"\0" in data:
        raise report.error(0, "this is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace").read()
    reader = JsonReader(text, report) if is_json(text) else ClassicReader(text, report)
    rules = RuleSet()
    rules.blocks = reader.read()
    review(rules.blocks, report, classic=reader.format != "json")
    rules.file, rules.format = file, reader.format
    rules.warnings, rules.notes = report.warnings.in_order(), report.notes.in_order()
    return rules
