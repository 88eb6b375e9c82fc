"""Parameter files, in Open MPI's syntax."""

import re
from collections.abc import Iterator

from .errors import SettingError

MAX_CHARACTERS = 1 << 20
MAX_LINE = 1 << 14

_ASSIGNMENT = r"([\w.-]+)\s*=(.*)"
_QUOTED = r"""(?:"([^"]*)"|'([^']*)')"""
_COMMENT = r"(?:#|//|/\*)"


def read(path: str) -> Iterator[tuple[int, str, str]]:
    """Yield (line number, name, value) in the file's order. ``-x NAME`` lines give the name ``-x``."""
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise SettingError(f"{path}: a parameter file may hold at most 1 MiB")
    open_comment = 0  # the line on which an unfinished /* began
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if len(line) > MAX_LINE:
                raise ValueError(f"a line may hold at most {MAX_LINE} characters")
            rest = ("/*" if open_comment else "") + line.strip()
            began, open_comment = open_comment or number, 0
            while rest and not rest.startswith(("#", "//")):
                if rest.startswith("/*"):
                    _, closed, rest = rest[2:].partition("*/")
                    open_comment, began = (0, number) if closed else (began, began)
                else:
                    name, value, rest = _option(rest) if rest.startswith("-") else _assignment(rest)
                    yield number, name, value
                rest = rest.strip()
        except ValueError as error:
            raise SettingError(f"{path}:{number}: {error}") from None
    if open_comment:
        raise SettingError(f"{path}:{open_comment}: this /* comment is never closed")


def _assignment(text: str) -> tuple[str, str, str]:
    """Split ``name = value comment`` into its three parts."""
    match = re.fullmatch(_ASSIGNMENT, text)
    if not match:
        raise ValueError(f"expected 'name = value', found {text[:60]!r}")
    name, value = match[1], match[2].strip()
    if value.startswith(("'", '"')):
        quoted = re.fullmatch(rf"{_QUOTED}\s*({_COMMENT}.*)?", value)
        if not quoted:
            raise ValueError(f"the quotes in the value of {name} do not enclose it")
        return name, quoted[1] or quoted[2] or "", quoted[3] or ""
    # Without a space before it, a comment sign is part of the value: paths hold such things.
    comment = re.search(rf"^#|\s{_COMMENT}", value)
    end = comment.start() if comment else len(value)
    return name, value[:end].strip(), value[end:]


def _option(text: str) -> tuple[str, str, str]:
    """Take one ``--mca name value`` or ``-x NAME`` from the front of the text."""
    match = re.match(rf"(?:--?mca\s+([\w.-]+)|(-x))\s+(?:{_QUOTED}|((?:{_QUOTED}|\S)+))", text)
    if not match:
        raise ValueError(f"expected '--mca name value', found {text[:60]!r}")
    return match[1] or match[2], match[3] or match[4] or match[5] or "", text[match.end() :]
