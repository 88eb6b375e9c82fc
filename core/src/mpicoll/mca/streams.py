"""Output streams: one for each framework and component, on stderr, tagged by rank."""

import os
import sys
from functools import cache

from .errors import SettingError
from .params import Verbosity

BASICS = 10  # Open MPI's level "component"; here any level from 1 up shows that much

_rank: int | None = None


def set_rank(rank: int) -> None:
    """Tell the streams this process's rank in the job."""
    global _rank
    _rank = rank


def own_rank() -> int:
    if _rank is not None:
        return _rank
    # Before MPI starts, only the process manager knows.
    told = (os.environ.get(name, "") for name in ("PMIX_RANK", "PMI_RANK", "SLURM_PROCID"))
    return next((int(text) for text in told if text.isdecimal()), 0)


class Output:
    """A stream whose level is the parameter ``<name>_verbose``. Get one from ``output``."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.param = Verbosity(
            f"{name}_verbose", "How much to report on stderr: 0 warnings, 1 choices, 100 all"
        )
        self._warned: set[str] = set()

    def enabled(self, level: int) -> bool:
        try:
            chosen = self.param.value
        except SettingError:  # raised on all ranks together when they compare settings
            chosen = 0
        return level <= chosen or (chosen > 0 and level <= BASICS)

    def verbose(self, level: int, text: str) -> None:
        if self.enabled(level):
            self._write(text)

    def warn(self, text: str) -> None:
        """Warn, once in this process for each text."""
        if text not in self._warned and self.enabled(0):
            self._warned.add(text)
            self._write(f"warning: {text}")

    def warn_job(self, text: str) -> None:
        """Warn once for the whole job, of something that every rank finds: only rank 0 speaks."""
        if own_rank() == 0:
            self.warn(text)

    def _write(self, text: str) -> None:
        tag = f"[mpicoll rank {own_rank()}] {self.name}:"
        if sys.stderr is not None:
            # A single write keeps the lines of different ranks apart.
            sys.stderr.write("".join(f"{tag} {line}\n" for line in text.splitlines()))
            sys.stderr.flush()


@cache
def output(name: str) -> Output:
    """The stream of a component (``coll_spacc``) or of a framework (``coll_base``)."""
    return Output(name)
