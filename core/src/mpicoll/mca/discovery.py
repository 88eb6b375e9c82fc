"""Finding entry points on the way to the first collective.

Importing importlib.metadata would take half of all the time that install() has, on every rank. So this reads
the same files itself, and leaves to that library only what is not a plain folder on sys.path.
"""

import os
import sys
from collections.abc import Iterator
from functools import reduce
from importlib import import_module
from typing import Any, NamedTuple


class EntryPoint(NamedTuple):
    name: str
    value: str
    version: str  # of its distribution

    def load(self) -> Any:
        module, _, attributes = self.value.partition("[")[0].partition(":")
        return reduce(getattr, filter(None, attributes.strip().split(".")), import_module(module.strip()))


def entry_points(group: str) -> list[EntryPoint]:
    found: list[EntryPoint] = []
    seen: set[str] = set()
    for place in sys.path:
        if os.path.isfile(place):
            return _by_library(group)
        for folder in _metadata_folders(place or "."):
            distribution = os.path.splitext(folder.name)[0].partition("-")[0].lower().replace(".", "_")
            if distribution not in seen:  # as with imports, the first on the path hides the others
                seen.add(distribution)
                found += _declared_in(folder.path, group)
    return found or _by_library(group)


def _metadata_folders(place: str) -> list["os.DirEntry[str]"]:
    try:
        return [entry for entry in os.scandir(place) if entry.name.endswith((".dist-info", ".egg-info"))]
    except OSError:
        return []


def _lines(folder: str, *names: str) -> Iterator[str]:
    for path in (os.path.join(folder, name) for name in names):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                yield from map(str.strip, file)


def _declared_in(folder: str, group: str) -> Iterator[EntryPoint]:
    section = ""
    for line in _lines(folder, "entry_points.txt"):
        name, equals, value = line.partition("=")
        if line.startswith("["):
            section = line.strip("[]")
        elif section == group and equals and not line.startswith("#"):
            fields = (text.partition(":") for text in _lines(folder, "METADATA", "PKG-INFO"))
            version = next((rest.strip() for key, _, rest in fields if key == "Version"), "0")
            yield EntryPoint(name.strip(), value.strip(), version)


def _by_library(group: str) -> list[EntryPoint]:
    from importlib import metadata

    points = metadata.entry_points(group=group)
    return [
        EntryPoint(point.name, point.value, point.dist.version if point.dist else "0") for point in points
    ]
