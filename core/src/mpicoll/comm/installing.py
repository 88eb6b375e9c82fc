"""Making the wrapped communicators the ones that a program finds."""

from __future__ import annotations

import copyreg
from typing import Any

from mpi4py import MPI

from .making import predefined_name, reduce_to_name
from .wrapping import wrap

_originals = MPI.COMM_WORLD, MPI.COMM_SELF


def install() -> None:
    """Rebind MPI.COMM_WORLD and MPI.COMM_SELF to wrapped ones. Collective over the job; safe to repeat.

    Names that were imported from mpi4py.MPI before this keep the library's collectives.
    """
    MPI.COMM_WORLD, MPI.COMM_SELF = wrap(MPI.COMM_WORLD), wrap(MPI.COMM_SELF)  # type: ignore[misc]
    copyreg.pickle(MPI.Intracomm, _reduce_stock)


def _reduce_stock(comm: MPI.Intracomm) -> Any:
    """The originals pickle as their names, which pickle would now find bound to something else."""
    if any(comm is original for original in _originals):
        return reduce_to_name(predefined_name(comm))
    return comm.__reduce__()
