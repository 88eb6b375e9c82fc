"""Proving schedules right without MPI, by running the programs of all ranks on symbolic data."""

from .faults import Fault, Kind
from .prover import Proof, prove

__all__ = ["Fault", "Kind", "Proof", "prove"]
