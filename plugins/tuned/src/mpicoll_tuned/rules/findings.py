"""What reading or writing rules has to say."""

from typing import NamedTuple

from mpicoll.mca import SettingError

MAX_FINDINGS = 100


def place(file: str, line: int) -> str:
    return f"{file}:{line}" if line else file


class Finding(NamedTuple):
    """A remark on a line of a rules file. Line 0 stands for the whole file."""

    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{place(self.file, self.line)}: {self.text}" if self.file else self.text


class RulesError(SettingError):
    """Rules cannot be read, built or written."""

    def __init__(self, file: str, line: int, cause: str) -> None:
        super().__init__(file, line, cause)
        self.file, self.line, self.cause = file, line, cause

    def __str__(self) -> str:
        return str(Finding(self.file, self.line, self.cause))


class Findings:
    """Keeps the first findings and counts the rest, so that a huge file gives no huge report."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._kept: list[Finding] = []
        self._topics: set[str] = set()
        self._beyond = 0

    @property
    def full(self) -> bool:
        return len(self._kept) >= MAX_FINDINGS

    def add(self, line: int, text: str) -> None:
        if self.full:
            self._beyond += 1
        else:
            self._kept.append(Finding(self._file, line, text))

    def once(self, line: int, text: str) -> None:
        """Say this only of the first line to which it applies."""
        if text not in self._topics:
            self._topics.add(text)
            self.add(line, text)

    def in_order(self) -> tuple[Finding, ...]:
        more = [Finding(self._file, 0, f"and {self._beyond} more")] if self._beyond else []
        return (*sorted(self._kept, key=lambda finding: finding.line), *more)


class Report:
    """The findings on one file. A warning concerns every reader; a note, only Open MPI itself."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.warnings = Findings(file)
        self.notes = Findings(file)

    def error(self, line: int, cause: str) -> RulesError:
        return RulesError(self.file, line, cause)
