"""Many checks to a job. A check is a function of a communicator, marked with the ranks that it wants."""

import sys
from contextlib import contextmanager

from mpi4py import MPI

_checks = []


def on(*sizes):
    def register(check):
        _checks.extend((check, size) for size in sizes)
        return check

    return register


@contextmanager
def raises(kind, error_class=None):
    try:
        yield
    except kind as error:
        assert error_class is None or error.Get_error_class() == error_class, error
    else:
        raise AssertionError(f"{kind.__name__} was not raised")


def main():
    """Run the checks whose names hold one of the program's arguments, or all; print those that passed."""
    world = MPI.COMM_WORLD
    for check, size in _checks:
        if sys.argv[1:] and not any(word in check.__name__ for word in sys.argv[1:]):
            continue
        assert size <= world.size, f"{check.__name__} wants {size} ranks"
        comm = world.Split(0 if world.rank < size else MPI.UNDEFINED)
        if comm:
            check(comm)
            comm.Free()
        world.Barrier()
        if world.rank == 0:
            print("passed", check.__name__, size, flush=True)
    if world.rank == 0:
        print("all passed")
