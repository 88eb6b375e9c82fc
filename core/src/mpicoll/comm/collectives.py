"""The upper-case collective methods. They only hand calls to the table."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from mpi4py import MPI

from ..coll.context import context_of, find_context
from ..coll.table import Table
from ..engine import Call
from ..engine.arguments import spell_in_place
from ..engine.extension import core
from ..engine.messages import OnDevice, read_regular
from ..engine.slots import SLOTS, SlotSpec


def table_of(comm: Any, blocking: bool = True) -> Table | None:
    """None if calls go to the library: the communicator is null, freed, or was never wrapped."""
    table: Table | None = getattr(comm, "_table", None)
    if table is not None and table.fast:
        return table
    context = find_context(comm)
    if context is None:
        return None
    if table is not None and table.is_view and table.context is context:
        return table
    if context.unsettled:
        context.unsettled(blocking)
        context = context_of(comm)
    comm._table = table = context.table
    return table


def _with_counts(comm: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """mpi4py finds out the counts of a Reduce_scatter that is given none."""
    sendbuf, recvbuf, _, op = args
    if sendbuf is None or sendbuf is MPI.IN_PLACE or comm.Is_inter():
        return args
    try:
        own = read_regular(recvbuf, True).counts
    except OnDevice:
        return args
    counts = array("q", own * comm.size)
    METHODS["allgather"](comm, array("q", own), counts)
    return sendbuf, recvbuf, counts.tolist(), op


def _method(slot: SlotSpec) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **keywords: Any) -> Any:
        table, bound = table_of(self, not slot.nonblocking), slot.bind(args, keywords)
        if table is None or bound is None:  # in the second case, mpi4py raises its own TypeError
            return slot.library_method(self, *args, **keywords)
        bound = spell_in_place(bound)
        if slot.form.name == "reduce_scatter" and bound[2] is None:
            bound = _with_counts(self, bound)
        return table.call(self, slot, bound)

    fast = core and core.Method(method, Call, slot.number, slot.parameters, slot.defaults, slot.form[1:])
    return update_wrapper(fast or method, slot.library_method, updated=())


METHODS = {name: _method(slot) for name, slot in SLOTS.items()}


def collectives_of(stock: type[MPI.Comm]) -> type:
    """A mixin with those of the methods that one of mpi4py's classes has."""
    methods = {
        name.capitalize(): method for name, method in METHODS.items() if hasattr(stock, name.capitalize())
    }
    return type(f"{stock.__name__}Collectives", (), {"__slots__": (), **methods})
