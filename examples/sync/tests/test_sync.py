from mpicoll import jobs
from mpicoll.testing import assert_conforms

# A spy just below sync sees the calls that it makes and hands down.
SPIED_ON = """
import numpy
from mpi4py import MPI
import mpicoll, mpicoll.coll

seen = []

def note(call):
    seen.append(call.slot)
    return call.hand_down()

class Spy:
    @mpicoll.hookimpl
    def comm_query(self, comm):
        return mpicoll.Module(79, barrier=note, bcast=note)

mpicoll.coll.register("spy", Spy())
comm = mpicoll.wrap(MPI.COMM_WORLD)
for _ in range(6):
    comm.Bcast(numpy.zeros(1))
assert seen == ["bcast", "bcast", "barrier", "bcast"] * 2, seen
"""


def test_every_third_call_has_a_barrier_before_it():
    job = jobs.prepare(
        2, ["-m", "mpi4py", "-c", SPIED_ON], mca={"coll_sync_barrier_before": 3}, one_host=True
    )
    done = jobs.run(job, timeout=60)
    assert done.returncode == 0, done.stderr


def test_results_do_not_change():
    assert_conforms("sync", ranks=3, rounds=2, mca={"coll_sync_barrier_before": 2}, wraps=True)
