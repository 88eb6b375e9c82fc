"""The errors of a call. The compiled part calls these with the rank at fault and an error number."""

import os
from typing import NoReturn

from mpi4py import MPI

from mpicoll import Call


class Truncated(MPI.Exception):
    """The libraries' error for this fault, with the cause in its message."""

    cause = ""

    def __str__(self) -> str:
        return self.cause


def truncated(call: Call, rank: int, errno: int) -> NoReturn:
    error = Truncated(MPI.ERR_TRUNCATE)
    error.cause = (
        f"{call.slot.capitalize()}: message truncated: rank {rank} sent more than its block here holds"
    )
    raise error


def mismatch(call: Call, rank: int, errno: int) -> NoReturn:
    raise RuntimeError(
        f"{call.slot.capitalize()}: rank {rank} is in another collective, "
        "or differs in root, size, datatype or IN_PLACE. Run with coll_check_enable=1 to see who called what"
    )


def copy_failed(call: Call, rank: int, errno: int) -> NoReturn:
    raise OSError(
        errno,
        f"{call.slot.capitalize()}: cannot reach the buffer of rank {rank} ({os.strerror(errno)}). "
        "If that rank is alive, set coll_sm_single_copy=0",
    )
