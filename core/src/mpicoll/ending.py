"""Ending the whole job when one rank fails. Imports no MPI, which the program may not have started."""

import atexit
import os
import stat
import sys
import time
from contextlib import suppress


def end_job_at_exit(cause: BaseException, manager: int | None = None) -> None:
    """Abort instead of finalising, which would wait for ranks that are waiting for this one."""
    code = cause.code if isinstance(cause, SystemExit) else 130 if isinstance(cause, KeyboardInterrupt) else 1
    status = code if isinstance(code, int) else int(code is not None)
    if not status:
        return
    sys.last_value = cause  # as the interpreter does; it tells exit handlers not to wait for other ranks
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized():
        from mpi4py.run import set_abort_status

        set_abort_status(status)
        atexit.register(let_output_drain)
    elif manager is not None:
        atexit.register(_abort_without_mpi, manager, status)
    elif "OMPI_COMM_WORLD_SIZE" in os.environ:
        # Open MPI's mpiexec can hang if a rank exits at the moment when others connect to it.
        atexit.register(let_output_drain, seconds=1.5)


def process_manager() -> int | None:
    """The connection that MPICH's and Intel's mpiexec hand to each rank, if this process holds one."""
    with suppress(KeyError, ValueError, OSError):
        descriptor = int(os.environ["PMI_FD"])
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            return descriptor
    return None


def _abort_without_mpi(manager: int, status: int) -> None:
    """Those two overlook a rank that exits before MPI_Init, and let the others wait in it for ever."""
    let_output_drain()
    with suppress(OSError):
        os.write(manager, f"cmd=abort exitcode={status}\n".encode())


def let_output_drain(seconds: float = 0.2) -> None:
    """An abort drops what mpiexec has not yet passed on, and what other failing ranks are about to say."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    time.sleep(seconds)
