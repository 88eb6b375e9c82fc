"""Memory and communicators stay within bounds."""

import os
import time
from pathlib import Path

import numpy as np
from mpi4py import MPI
from runner import main, on


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@on(2)
def communicators_by_the_thousand(comm):
    before, total, live = megabytes(), np.zeros(1), []
    for _ in range(1500):
        live.append(comm.Dup())
        live[-1].Allreduce(np.ones(1), total)
        assert total[0] == 2
    for number in range(3000):
        made = comm.Dup()
        made.Allreduce(np.full(1, float(number)), total)
        assert total[0] == 2 * number
        made.Free()
    assert megabytes() - before < 400
    for made in live:
        made.Free()


@on(3)
def a_root_runs_only_so_far_ahead(comm):
    number = np.zeros(1, int)
    comm.Bcast(number)
    before = megabytes()
    time.sleep(2 * (comm.rank == 2))
    for expected in range(100_000):
        number[0] = expected if comm.rank == 0 else -1
        comm.Bcast(number)
        assert number[0] == expected
    assert megabytes() - before < 8


@on(2)
def scratch_is_about_one_message(comm):
    mine, total = np.ones(8_000_000), np.ones(8_000_000)
    before = megabytes()
    comm.Allreduce(MPI.IN_PLACE, total)
    comm.Reduce(mine, total, root=1)
    assert megabytes() - before < 1.25 * 64


@on(2)
def an_idle_progress_thread_sleeps(comm):
    def wakings():
        statuses = [path.read_text() for path in Path("/proc/self/task").glob("*/status")]
        return sum(int(text.split("\nvoluntary_ctxt_switches:")[1].split()[0]) for text in statuses)

    time.sleep(0.02 * comm.rank)
    MPI.Request.Waitall([comm.Ibarrier()])
    time.sleep(0.1)
    before = wakings()
    time.sleep(0.3)
    assert wakings() - before < 20


main()
