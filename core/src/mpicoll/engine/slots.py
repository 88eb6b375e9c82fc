"""The slots of a table, and the mpi4py method behind each."""

from __future__ import annotations

from typing import Any, NamedTuple

from mpi4py import MPI

from ..schedule.collectives import COLLECTIVES, Collective


class SlotSpec(NamedTuple):
    name: str
    number: int
    form: Collective
    nonblocking: bool
    parameters: tuple[str, ...]
    defaults: tuple[Any, ...]  # of the last parameters
    library_method: Any

    def bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...] | None:
        """The arguments in order; None if they do not fit the method."""
        if not keywords and len(args) == len(self.parameters):
            return args
        rest = self.parameters[len(args) :]
        known = dict(zip(reversed(self.parameters), reversed(self.defaults), strict=False)) | keywords
        if len(args) > len(self.parameters) or keywords.keys() - rest or set(rest) - known.keys():
            return None
        return (*args, *(known[name] for name in rest))


def _spec(number: int, form: Collective, nonblocking: bool) -> SlotSpec:
    name = "i" * nonblocking + form.name
    buffers = {"barrier": (), "bcast": ("buf",)}.get(form.name, ("sendbuf", "recvbuf"))
    optional: dict[str, Any] = {"recvcounts": None} if form.name == "reduce_scatter" else {}
    if form.reduces:
        optional["op"] = MPI.SUM
    if form.rooted:
        optional["root"] = 0
    method = getattr(MPI.Topocomm, name.capitalize())
    return SlotSpec(name, number, form, nonblocking, (*buffers, *optional), (*optional.values(),), method)


#: The blocking slots in the order of COLLECTIVES, then the non-blocking ones.
BY_NUMBER = [
    _spec(number, form, number >= len(COLLECTIVES)) for number, form in enumerate([*COLLECTIVES.values()] * 2)
]
SLOTS = {spec.name: spec for spec in BY_NUMBER}
