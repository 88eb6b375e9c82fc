"""basic: every slot on every communicator, by the plain and always right algorithm."""

from __future__ import annotations

from mpi4py import MPI

from ....mca import Param, hookimpl
from ...module import Module, SharedModule
from ...selection import crossover
from . import between_groups, linear, logarithmic, neighborhood

priority = Param("coll_basic_priority", 10, "Priority of the basic component")

ALGORITHMS = [
    *logarithmic.ALGORITHMS,
    *linear.ALGORITHMS,
    *neighborhood.ALGORITHMS,
    *between_groups.ALGORITHMS,
]


def module_for(comm: MPI.Comm, level: int, linear_up_to: int) -> Module:
    if comm.Is_inter():
        return SharedModule(level, *between_groups.ALGORITHMS)
    algorithms = [*(logarithmic.ALGORITHMS if comm.size > linear_up_to else ()), *linear.ALGORITHMS]
    if isinstance(comm, MPI.Topocomm):
        algorithms += neighborhood.ALGORITHMS
    return SharedModule(level, *algorithms)


@hookimpl
def register_params() -> list[Param[int]]:
    return [priority]


@hookimpl
def comm_query(comm: MPI.Comm) -> Module:
    return module_for(comm, priority.value, crossover.value)
