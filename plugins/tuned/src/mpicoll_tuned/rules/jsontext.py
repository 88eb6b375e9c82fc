"""JSON as people write it, value by value. Unlike the standard library's reader, it knows the line of each
value, takes trailing commas and comments, and builds no tree of a file that it will refuse."""

import json
import re
from collections.abc import Iterator
from fractions import Fraction

from ..names import byte_count, shown
from .findings import Report, RulesError

MAX_DEPTH = 32

_TOKEN = re.compile(
    r"""\s*(
        [{}\[\]:,]
      | "[^"\\\n]*(?:\\.[^"\\\n]*)*"?
      | (?:\#|//)[^\n]*
      | /\*(?s:.*?)(?:\*/|\Z)
      | [^\s{}\[\]:,"\#/]+ | / | \Z
    )""",
    re.VERBOSE,
)
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,29})")
_LOOSE_NUMBER = re.compile(r'("?)(-?(?:0|[1-9][0-9]{0,29})(?:\.[0-9]{1,30})?(?:[eE][+-]?[0-9]{1,2})?)\1')
_OTHER_SCALAR = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null")


class JsonText:
    """`token` is the next piece of text ("" at the end), and `line` is where it stands."""

    def __init__(self, text: str, report: Report) -> None:
        self._text = text
        self._report = report
        self._matches = _TOKEN.finditer(text.rstrip())
        self._offset = 0
        self._depth = 0
        self.line = 1
        self.token = ""
        self._advance()

    def members(self, what: str) -> Iterator[tuple[str, int]]:
        """Yield an object's keys with their lines. The caller takes each value."""
        for _ in self._entries("{", "}", f"{what} in {{ }}"):
            line = self.line
            key = self.string("a name in double quotes")
            if self.token != ":":
                raise self.unexpected(f"':' after {shown(key)}")
            self._advance()
            yield key, line

    def items(self, what: str) -> Iterator[None]:
        """Yield once for each item of a list. The caller takes it."""
        return self._entries("[", "]", f"{what} in [ ]")

    @property
    def at_string(self) -> bool:
        return self.token.startswith('"')

    def string(self, what: str) -> str:
        if not self.at_string:
            raise self.unexpected(what)
        try:
            value: str = json.loads(self.token, strict=False) if "\\" in self.token else self._plain_string()
        except ValueError:
            raise self._report.error(
                self.line, f"{shown(self.token)} is unfinished or has a bad \\"
            ) from None
        self._advance()
        return value

    def integer(self, what: str) -> int:
        """A whole number, also as scripts and spreadsheets write one: 4096.0, 1e6 or "4096"."""
        if _INTEGER.fullmatch(self.token):
            value = int(self.token)
        else:
            match = _LOOSE_NUMBER.fullmatch(self.token)
            if not match or (number := Fraction(match[2])).denominator != 1:
                meant = byte_count(self.token.strip('"'))
                raise self.unexpected(what, f": write {meant}" if meant else "")
            value = int(number)
            self._report.notes.once(self.line, "Open MPI takes whole numbers only as plain digits")
        self._advance()
        return value

    def takes(self, *words: str) -> bool:
        """Pass over the next token if it is one of these, in any letter case."""
        if found := self.token.lower() in words:
            self._advance()
        return found

    def skip(self) -> None:
        if self.token in ("{", "["):
            for _ in self.members("an object") if self.token == "{" else self.items("a list"):
                self.skip()
        elif _OTHER_SCALAR.fullmatch(self.token):
            self._advance()
        else:
            self.string("a value")

    def unexpected(self, what: str, advice: str = "") -> RulesError:
        token = (
            "the string " + shown(self.token[1:].removesuffix('"')) if self.at_string else shown(self.token)
        )
        found = f"found {token}" if self.token else "but the file ends"
        return self._report.error(self.line, f"expected {what}, {found}{advice}")

    def _plain_string(self) -> str:
        if len(self.token) < 2 or self.token[-1] != '"':
            raise ValueError
        return self.token[1:-1]

    def _entries(self, opener: str, closer: str, what: str) -> Iterator[None]:
        if self.token != opener:
            raise self.unexpected(what)
        opened = self.line
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._report.error(opened, f"brackets may be nested at most {MAX_DEPTH} deep")
        self._advance()
        while self.token != closer:
            yield
            if self.token == ",":
                self._advance()
            elif self.token != closer:
                raise self.unexpected(f"',' or the '{closer}' for the '{opener}' of line {opened}")
        self._depth -= 1
        self._advance()

    def _advance(self) -> None:
        for match in self._matches:
            token, start = match[1], match.start(1)
            self.line += self._text.count("\n", self._offset, start)
            self._offset = start
            if not token.startswith(("#", "//", "/*")):
                self.token = token
                return
            if token.startswith("/*") and not token.endswith("*/", 2):
                raise self._report.error(self.line, "this /* comment is never closed")
            self._report.notes.once(self.line, "Open MPI takes no comments in JSON")
        self.token = ""


def is_json(text: str) -> bool:
    """Whether the text, comments aside, starts as JSON does."""
    tokens = (match[1] for match in _TOKEN.finditer(text))
    return next((token for token in tokens if not token.startswith(("#", "//", "/*"))), "") in ("{", "[")
