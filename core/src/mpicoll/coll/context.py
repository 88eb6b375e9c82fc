"""All that we keep about a communicator. It hangs on the handle, so every wrapper of that finds it."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any
from weakref import WeakValueDictionary

from mpi4py import MPI

from ..engine import progress, requests
from ..engine.channel import Channel
from ..schedule import Shape
from .selection import framework
from .stack import Stack
from .table import Table

#: The communicators that are wrapped and not yet freed, oldest first.
live: dict[Context, None] = {}
finished = False  # after teardown, all calls go to the library
_owner = os.getpid()


class Context:
    table: Table
    plain_stack: Stack  # basic alone, whatever the settings
    topology: Any = None
    #: For a communicator that is still being made: what must happen before its first (blocking) call.
    unsettled: Callable[[bool], None] | None = None
    #: Requests of the library's, which our progress completes, that must be done before the handle is freed.
    outlived_by: WeakValueDictionary[int, MPI.Request] | None = None
    closed = False

    def __init__(
        self, comm: MPI.Comm, channel: Channel, group: Shape, viewer: Callable[[MPI.Comm], Any]
    ) -> None:
        """`viewer` makes a wrapped object, as yet without a table, on the handle of `comm`."""
        self.comm, self.channel, self.group, self._viewer = comm, channel, group, viewer
        self.enabled: list[tuple[Stack, Any]] = []  # with the view that each was given, from the bottom up
        self._tables: list[Table] = []
        live[self] = None

    @cached_property
    def hosts(self) -> list[int]:
        numbers: dict[str, int] = {}
        own_group = self.channel.ranks[self.group.remote_size :]
        return [numbers.setdefault(self.channel.wire.hosts[rank], len(numbers)) for rank in own_group]

    @cached_property
    def plain(self) -> Any:
        """A view for the core's own exchanges."""
        return self.view(None)

    def must_outlive(self, request: MPI.Request) -> None:
        if self.outlived_by is None:
            self.outlived_by = WeakValueDictionary()
        self.outlived_by[id(request)] = request

    def await_library(self) -> None:
        while self.outlived_by and any(list(self.outlived_by.values())):
            progress.pause()

    def table_for(self, stack: Stack) -> Table:
        table = Table(self, stack)
        self._tables.append(table)
        return table

    def view(self, stack: Stack | None) -> Any:
        """The communicator as a part of the stack serves it."""
        view = self._viewer(self.comm)
        view._table = self.table_for(stack or self.plain_stack)
        view._table.is_view = True
        return view

    def attach(self) -> None:
        """The communicator is ready: let calls take the fast path, and other wrappers find us."""
        if self.unsettled:
            self.unsettled = None
            for table in self._tables:
                table.fast = True
        self.comm.Set_attr(_key(), self)

    def disable_modules(self) -> None:
        while self.enabled:
            layer, view = self.enabled.pop()
            if layer.module.disable:
                try:
                    layer.module.disable(view)
                except Exception as error:  # the rest must still be released
                    framework.output.warn(f"disabling the component {layer.name} raised {error!r}")

    def close(self) -> None:
        """Release everything. Local, and safe to repeat."""
        if self not in live:
            return
        del live[self]
        self.disable_modules()
        channel = self.channel
        for table in self._tables:
            table.fast = False
        vars(self).clear()  # tables and views point back here
        self.closed = True
        if not finished:
            channel.release()


def group_of(comm: MPI.Comm) -> Shape:
    """The part of a shape that all calls on a communicator share."""
    if isinstance(comm, MPI.Intercomm):
        return Shape("", comm.rank, comm.size, remote_size=comm.remote_size)
    if not isinstance(comm, MPI.Topocomm):
        return Shape("", comm.rank, comm.size)

    def peers(ranks: Sequence[int]) -> tuple[int | None, ...]:
        return tuple(None if rank == MPI.PROC_NULL else rank for rank in ranks)

    sources, destinations = map(peers, comm.inoutedges)
    cartesian = isinstance(comm, MPI.Cartcomm)
    return Shape("", comm.rank, comm.size, sources=sources, destinations=destinations, cartesian=cartesian)


def find_context(comm: MPI.Comm) -> Context | None:
    table: Table | None = getattr(comm, "_table", None)
    if table is not None and not table.context.closed:
        return table.context
    context = MPI.Comm.Get_attr(comm, _key()) if live and comm else None
    return context if isinstance(context, Context) and not context.closed else None


def context_of(comm: MPI.Comm) -> Context:
    if context := find_context(comm):
        return context
    raise ValueError("this communicator is not wrapped, or has been freed; see mpicoll.wrap")


@cache
def _key() -> int:
    # MPI_Finalize deletes the attributes of COMM_SELF first, but at a normal exit Python is gone by then.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: _tear_down()), True)
    atexit.register(_tear_down)
    return MPI.Comm.Create_keyval(delete_fn=lambda comm, key, context: context.close())


def _tear_down() -> None:
    global finished
    if finished or os.getpid() != _owner:
        return
    finished = True
    while live:
        next(reversed(live)).close()
    requests.stop()
