"""The sm component: every blocking collective on one host, through shared memory and single copy."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mpicoll import Module, Param, hookimpl, hosts

from . import settings

if TYPE_CHECKING:
    from mpi4py import MPI

__all__: list[str] = []


@hookimpl
def register_params() -> list[Param[Any]]:
    return [settings.priority, settings.lanes, settings.single_copy, settings.tree_degree]


@hookimpl
def init_query() -> bool | str:
    try:
        import_module("._sm", __name__)
    except ModuleNotFoundError:
        return "its compiled part was not built: install it again, on Linux and with a C compiler"
    except ImportError as error:
        return f"its compiled part cannot load: {error}"
    return True


@hookimpl
def comm_query(comm: MPI.Intracomm) -> Module | None:
    from ._sm import MAX_RANKS, Link
    from .module import SmModule

    if comm.Is_inter() or not 2 <= comm.Get_size() <= MAX_RANKS or any(hosts(comm)):
        return None
    return SmModule(Link(comm.Get_rank(), comm.Get_size(), settings.tree_degree.value), comm)
