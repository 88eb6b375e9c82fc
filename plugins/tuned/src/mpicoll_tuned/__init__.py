"""Many algorithms for each collective, and the choice among them. Importing this starts no MPI."""

from .catalog import register

__all__ = ["register"]
