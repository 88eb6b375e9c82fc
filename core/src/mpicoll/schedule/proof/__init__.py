"""Proving schedules right without MPI, by running the programs of all ranks on symbolic data."""

from .faults import Fault, Kind
from .prover import RANKS, Proof, prove

__all__ = ["RANKS", "Fault", "Kind", "Proof", "prove"]
