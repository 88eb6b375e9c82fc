"""mpi4py's communicator classes, with their collectives taken from a table."""

from . import classes  # noqa: F401  # registers them
from .installing import install
from .wrapping import wrap

__all__ = ["install", "wrap"]
