"""What tuned's two modules have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mpicoll import output
from mpicoll.coll import SharedModule, components
from mpicoll.schedule import Algorithm, Shape

if TYPE_CHECKING:
    from mpi4py import MPI

out = output("coll_tuned")


def report(shape: Shape, nbytes: int, choice: Algorithm | str, why: str) -> None:
    """The verbose line for a choice, which then also holds for the like calls that follow."""
    if shape.rank == 0 and out.enabled(1):
        if isinstance(choice, Algorithm):
            choice = ", ".join([choice.name, *(f"{name} {n}" for name, n in choice.options.items() if n)])
        out.verbose(1, f"{shape.collective} of {nbytes} bytes on {shape.size} ranks runs {choice}: {why}")


class TunedModule(SharedModule):
    """Serves every call by a schedule, by native or by the modules below."""

    native_below = False

    def enable(self, comm: MPI.Comm) -> None:
        self.native_below = "native" in components(comm)
