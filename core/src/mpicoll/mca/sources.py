"""Where settings come from: the API, two families of environment variables, and files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal, NamedTuple

from . import paramfile
from .errors import SettingError
from .values import unquote

PREFIX = "MPICOLL_MCA_"
OMPI_PREFIX = "OMPI_MCA_"
USER_FILE = "~/.mpicoll/mca-params.conf"

Kind = Literal["api", "environment", "ompi", "file", "default"]


class Source(NamedTuple):
    """Where a value came from. ``detail`` is the variable's name, or the file and line."""

    kind: Kind
    detail: str = ""

    def __str__(self) -> str:
        label = {"api": "API", "ompi": "environment"}.get(self.kind, self.kind)
        return f"{label} ({self.detail})" if self.detail else label


class Setting(NamedTuple):
    """What the user wrote, before it has a type."""

    text: str
    source: Source


class Files(NamedTuple):
    settings: dict[str, Setting]
    warnings: list[str]


api: dict[str, Setting] = {}


_readings: list[dict[Kind, dict[str, Setting]]] = []


@contextmanager
def one_reading() -> Iterator[None]:
    """Scan the environment just once for all the parameters read within: a scan for each adds 30 ms."""
    _readings.append({"environment": environment("environment"), "ompi": environment("ompi")})
    try:
        yield
    finally:
        _readings.pop()


def environment(kind: Kind) -> dict[str, Setting]:
    if latest := _readings[-1:]:
        return latest[0][kind]
    prefix = OMPI_PREFIX if kind == "ompi" else PREFIX
    variables = sorted(variable for variable in os.environ if variable.startswith(prefix))
    return {
        variable[len(prefix) :].lower(): Setting(unquote(os.environ[variable]), Source(kind, variable))
        for variable in variables
    }


@cache
def files(listed: str) -> Files:
    """Read a comma-separated list of files; the leftmost file wins, and in a file the last line."""
    found = Files({}, [])
    for path in reversed(list(_paths(listed))):
        try:
            for line, name, text in paramfile.read(path):
                if name == "-x":
                    found.warnings.append(f"{path}:{line}: -x is left to mpiexec and has no effect here")
                else:
                    found.settings[name.lower()] = Setting(text, Source("file", f"{path}:{line}"))
        except (FileNotFoundError, NotADirectoryError):
            if listed != USER_FILE:
                found.warnings.append(f"the parameter file {path} (in mca_base_param_files) does not exist")
        except OSError as error:
            # A container's user often cannot enter the home folder, and has put no file there.
            if listed != USER_FILE or os.path.exists(path):
                raise SettingError(f"cannot read the parameter file {path}: {error.strerror}") from None
    return found


def _paths(listed: str) -> Iterator[str]:
    if listed.lower() != "none":
        yield from (os.path.expanduser(path.strip()) for path in listed.split(",") if path.strip())
