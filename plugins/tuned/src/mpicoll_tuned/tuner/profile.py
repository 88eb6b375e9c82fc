"""Reading the monitor plugin's profile, to tune only the calls that a program makes."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from mpicoll import SettingError

from ..numbering import ALGORITHMS
from .plan import Span

FORMAT, VERSION = "mpicoll-profile", 1
MAX_CHARACTERS = 16 << 20
LARGEST = 1 << 30  # larger calls are judged at this size


class Entry(NamedTuple):
    collective: str
    comm_size: int
    span: Span
    calls: int
    seconds: float


class Profile:
    """The entries that rules can do something about: those of tuned's collectives, on two ranks or more."""

    def __init__(self, path: str, collectives: Collection[str] = ()) -> None:
        self._path = path
        wanted = collectives or ALGORITHMS
        self._entries = [each for each in _read(path) if each.collective in wanted and each.comm_size > 1]
        if not self._entries:
            raise SettingError(f"{path}: the profile holds no calls that can be tuned")

    @property
    def comm_sizes(self) -> list[int]:
        """The one on which the program spent most time comes first."""
        seconds: dict[int, float] = {}
        for entry in self._entries:
            seconds[entry.comm_size] = seconds.get(entry.comm_size, 0) + entry.seconds
        return sorted(seconds, key=lambda size: -seconds[size])

    def spans(self, comm_size: int) -> dict[str, list[Span]]:
        """Each size class, to be measured at the mean size of its calls."""
        if comm_size not in self.comm_sizes:
            sizes = ", ".join(map(str, sorted(self.comm_sizes)))
            raise SettingError(f"{self._path}: its calls are on {sizes} ranks, not on {comm_size}")
        classes: dict[tuple[str, int, int], list[Entry]] = {}
        for entry in self._entries:
            if entry.comm_size == comm_size:
                classes.setdefault((entry.collective, entry.span.low, entry.span.high), []).append(entry)
        spans: dict[str, list[Span]] = {}
        for (collective, low, high), entries in sorted(classes.items()):
            mean = sum(each.span.size * each.calls for each in entries) // sum(each.calls for each in entries)
            spans.setdefault(collective, []).append(Span(min(mean, LARGEST), low, high))
        return spans


def _read(path: str) -> list[Entry]:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise SettingError(f"{path}: a profile may hold at most {MAX_CHARACTERS >> 20} MiB")
    try:
        profile = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{path}: a profile is JSON, but this is not: {error}") from None
    if not isinstance(profile, dict) or profile.get("format") != FORMAT:
        raise SettingError(f'{path}: this is no profile: its "format" is not "{FORMAT}"')
    if not isinstance(version := profile.get("version"), int | float) or not version >= 1:
        raise SettingError(f'{path}: the profile has no number "version" of 1 or more')
    if version > VERSION:
        raise SettingError(
            f"{path}: version {version} of the profile is newer than this reader's {VERSION}: upgrade mpicoll"
        )
    if not isinstance(profile.get("entries"), list):
        raise SettingError(f'{path}: the profile has no list of "entries"')
    entries = []
    for number, fields in enumerate(profile["entries"], 1):
        try:
            entries.append(_entry(fields))
        except ValueError as error:
            raise SettingError(f"{path}: entry {number} {error}") from None
    return [entry for entry in entries if entry]


def _entry(fields: Any) -> Entry | None:
    """None for calls that no rule is worth having for, or can reach."""
    if not isinstance(fields, dict) or not isinstance(collective := fields.get("collective"), str):
        raise ValueError('names no "collective"')
    size = int(_number(fields, "mean_bytes"))
    if fields.get("min_bytes") is None:  # no size that ranks share
        above = 1 << size.bit_length()
        span, reachable = Span(size, above // 2, above - 1), collective in ("alltoallv", "barrier")
    else:
        span = Span(size, int(_number(fields, "min_bytes")), int(_number(fields, "max_bytes")))
        reachable = span.high > 0 or collective == "barrier"
    if not reachable or fields.get("remote_size"):
        return None
    calls = max(int(_number(fields, "calls")), 1)
    return Entry(
        collective, int(_number(fields, "comm_size")), span, calls, _number(fields.get("seconds"), "mean")
    )


def _number(fields: Any, key: str) -> float:
    value = fields.get(key) if isinstance(fields, dict) else None
    if not isinstance(value, int | float) or not 0 <= value < 2**63:
        raise ValueError(f'has no number "{key}" of 0 or more')
    return value
