"""What check (or monitor) adds to a call: MPICOLL_MCA_coll_check_enable=1 mpiexec -n 2 python cost.py"""

from statistics import median
from time import perf_counter

import numpy as np
from mpi4py import MPI

import mpicoll
import mpicoll.coll


class Beneath:
    """A component that keeps the communicator as those below check and monitor serve it."""

    @mpicoll.hookimpl
    def comm_query(self, comm):
        return mpicoll.Module(80, enable=views.append)


views = []
mpicoll.coll.register("beneath", Beneath())
watched = mpicoll.wrap(MPI.COMM_WORLD)
comms = {"library": MPI.COMM_WORLD, "off": views[0], "on": watched}
size = watched.size
ones, sums = np.ones(1 << 17), np.zeros(1 << 17)
one, total, row, column, counts = ones[:1], sums[:1], ones[:size], sums[:size], [1] * size

#: Each with the first element that it leaves in `sums`.
CALLS = {
    "Allreduce, 8 B": (lambda comm: comm.Allreduce(one, total), size),
    "Allreduce, 1 MiB": (lambda comm: comm.Allreduce(ones, sums), size),
    "Iallreduce and Wait, 8 B": (lambda comm: comm.Iallreduce(one, total).Wait(), size),
    "Alltoallv, 8 B a pair": (lambda comm: comm.Alltoallv([row, counts], [column, counts]), 1),
    "allreduce(1)": (lambda comm: total.fill(comm.allreduce(1)), size),
}

for name, (call, expected) in CALLS.items():
    times = {label: [] for label in comms}
    for _ in range(15):
        for label, comm in comms.items():
            sums[0] = 0
            MPI.COMM_WORLD.Barrier()
            start = perf_counter()
            for _ in range(100):
                call(comm)
            times[label].append((perf_counter() - start) / 100)
            assert sums[0] == expected
    if watched.rank == 0:
        print(f"{name:26}", *(f"{label} {median(each) * 1e6:6.1f} us  " for label, each in times.items()))
