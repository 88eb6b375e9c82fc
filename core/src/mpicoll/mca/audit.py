"""Checks of one rank's settings: bad values, misspelt names, unknown components."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from . import sources
from .component import Component
from .errors import SettingError, did_you_mean, nearest
from .params import ComponentList, Param, declared, param_files

# The settings of a framework are judged when it opens, which for these may be late or never.
frameworks = {"coll", "topo"}


def bad_values(params: Iterable[Param[Any]]) -> Iterator[str]:
    for param in params:
        try:
            _ = param.value
        except SettingError as error:
            yield str(error)


def unknown_components(selection: ComponentList, installed: Sequence[str]) -> Iterator[str]:
    for name in selection.names:
        if name not in installed:
            yield (
                f"unknown component {name!r} in {selection.name}={selection.value}, from {selection.source} "
                f"(installed: {', '.join(installed) or 'none'}){did_you_mean(name, installed)}"
            )


def unused_settings(framework: str, components: Sequence[Component]) -> Iterator[str]:
    """Say what the user has set to no effect."""
    files = sources.files(param_files.value)
    yield from files.warnings
    # What a component would have declared is not known unless it was imported.
    unread = tuple(f"{c.output.name}_" for c in components if not c.params)
    for name, (_, source) in (files.settings | sources.environment("environment") | sources.api).items():
        head = name.partition("_")[0]
        if name == param_files.name and source.kind == "file":
            yield f"{name}, from {source}, has no effect inside a parameter file"
        if name in declared or name.startswith(unread) or (head != framework and head in frameworks):
            continue
        # A file may be shared with Open MPI, whose other frameworks are none of our business.
        if head == framework or source.kind != "file" or nearest(name, declared, cutoff=0.87):
            yield f"unknown setting {name}, from {source}, has no effect{did_you_mean(name, declared)}"
