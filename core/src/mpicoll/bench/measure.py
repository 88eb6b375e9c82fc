"""Timing on real ranks. Everything here is collective."""

import gc
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

import mpicoll

from .plan import Cell
from .report import Result
from .workloads import Workload

__all__ = ["Timing", "describe_job", "race"]

ROUNDS = 25
MIN_ROUNDS = 5


class Timing(NamedTuple):
    seconds: float  # for one call: the median over the rounds
    spread: float  # the rounds' interquartile range over their median


def race(library: MPI.Comm, runners: Sequence[Callable[[int], object]], seconds: float) -> list[Timing]:
    """Time runners against each other for about that long in all. ``runner(n)`` makes n calls.

    They take turns in many short rounds, each round led by the next, so that noise and drift fall on all
    alike. A turn lasts as long as its slowest rank. ``library`` is a stock communicator of the same ranks.
    """

    def turn(runner: Callable[[int], object], calls: int) -> float:
        library.Barrier()
        start = perf_counter()
        runner(calls)
        took = np.array(perf_counter() - start)
        library.Allreduce(MPI.IN_PLACE, took, MPI.MAX)
        return float(took)

    def calls_to_fill(runner: Callable[[int], object], share: float) -> int:
        turn(runner, 1)  # the first call sets things up
        calls = 1
        while (took := turn(runner, calls)) < share / 4:
            calls *= 4
        return max(1, round(calls * share / took))

    with _no_collection():
        batches = [calls_to_fill(runner, seconds / ROUNDS / len(runners)) for runner in runners]
        samples: list[list[float]] = [[] for _ in runners]
        spent, rounds = 0.0, 0
        while rounds < MIN_ROUNDS or (spent < seconds and rounds < 4 * ROUNDS):
            for i in np.roll(range(len(runners)), rounds):
                took = turn(runners[i], batches[i])
                samples[i].append(took / batches[i])
                spent += took
            rounds += 1
    quartiles = np.percentile(samples, [25, 50, 75], axis=1).T.tolist()
    return [Timing(median, (high - low) / median) for low, median, high in quartiles]


def compare(comm: MPI.Intracomm, cell: Cell, seconds: float) -> Result:
    """Measure one cell on mpicoll and on the library, with the same buffers, and check both."""
    ours, library = mpicoll.wrap(comm), MPI.Intracomm(comm)
    workload = Workload(cell, comm.rank, comm.size)
    timings = race(library, [partial(workload.run, side) for side in (ours, library)], seconds)
    right = [library.allreduce(workload.check(side), MPI.LAND) for side in (ours, library)]
    with mpicoll.trace(ours) as calls:
        workload.run(ours, 1)
    # An object call may be made of several collectives, the last of which carries the data, or of none.
    served_by, algorithm = (calls[-1].served_by, calls[-1].algorithm or "") if calls else ("mpi4py", "")
    return Result(
        cell,
        seconds=timings[0].seconds,
        library_seconds=timings[1].seconds,
        spread=max(timing.spread for timing in timings),
        right=bool(right[0]),
        library_right=bool(right[1]),
        served_by=served_by or "",
        algorithm=algorithm,
    )


def describe_job(comm: MPI.Intracomm) -> dict[str, object]:
    """What a reader needs to know about the job that gave some figures."""
    from mpicoll.engine import describe
    from mpicoll.mca.params import declared

    mpicoll.wrap(comm)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
    hosts: dict[str, list[set[int]]] = {}
    for host, allowed in MPI.Intracomm(comm).allgather((socket.gethostname(), cores)):
        hosts.setdefault(host, []).append(allowed)
    vendor, version = MPI.get_vendor()
    return {
        "mpicoll": mpicoll.__version__,
        "library": f"{vendor} {'.'.join(map(str, version))}",
        "ranks": comm.size,
        "hosts": len(hosts),
        "oversubscribed": any(len(ranks) > len(set().union(*ranks)) for ranks in hosts.values()),
        "engine": describe(),
        # Only those in use: the others have not been checked.
        "settings": {p.name: p.value for p in declared.values() if "value" in vars(p) and p.is_set},
    }


@contextmanager
def _no_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
