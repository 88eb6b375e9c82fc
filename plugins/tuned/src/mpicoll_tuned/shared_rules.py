"""One rank reads the rules file, once, and every communicator's ranks get the same rules."""

from __future__ import annotations

import pickle
from functools import cache
from hashlib import blake2b
from typing import TYPE_CHECKING

from mpicoll import SettingError

from . import catalog
from .base import out
from .numbering import NATIVE
from .rules import RulesError, RuleSet, read
from .settings import rules_file

if TYPE_CHECKING:
    from mpi4py import MPI

_held: list[tuple[bytes, bytes]] = []  # (digest, pickle) of the first rules that this process got


def shared_rules(comm: MPI.Comm) -> RuleSet:
    """Collective. Ranks that met in other communicators first may hold other rules, or none yet."""
    digests = comm.allgather(_held[0][0] if _held else None)
    if digests[0] and len(set(digests)) == 1:
        return _unpickled(_held[0][1])
    source = next((rank for rank, digest in enumerate(digests) if digest), 0)
    sent = comm.bcast((_held[0][1] if _held else _read()) if comm.rank == source else None, root=source)
    if isinstance(sent, RulesError):
        raise sent
    rules = _unpickled(sent)
    _check_added_algorithms(comm, rules)
    if not _held:
        _held.append((blake2b(sent, digest_size=12).digest(), sent))
    return rules


def _read() -> bytes | RulesError:
    try:
        rules = read(rules_file.value)
    except RulesError as error:
        if rules_file.source.kind != "ompi":
            return error
        out.warn(f"ignoring a rules file meant for Open MPI: {error}")
        rules = RuleSet()
    for warning in rules.warnings:
        out.warn(str(warning))
    return pickle.dumps(rules)


@cache
def _unpickled(pickled: bytes) -> RuleSet:
    rules: RuleSet = pickle.loads(pickled)
    return rules


def _check_added_algorithms(comm: MPI.Comm, rules: RuleSet) -> None:
    """The reader knew every algorithm that the rules name, but another rank may lack a package."""
    added = [
        (collective, rule.algorithm, rule.origin)
        for collective, blocks in rules.blocks.items()
        for block in blocks
        for rule in block.rules
        if rule.algorithm and rule.algorithm != NATIVE and rule.algorithm not in catalog.built_in(collective)
    ]
    if added:
        catalog.agree(comm.allgather)
    for collective, name, origin in added:
        if not catalog.find(collective, name):
            raise SettingError(f"{origin}: not every rank has the {collective} algorithm {name}")
