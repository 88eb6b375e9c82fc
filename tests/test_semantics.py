"""MPI's and mpi4py's semantics on real ranks. The checks are in ranks/, many to a job."""

from pathlib import Path

import pytest

RANKS = Path(__file__).with_name("ranks")
STACKS = {
    "default": {},
    "not-native": {"coll": "^native"},
    "native": {"coll": "native,basic,self"},
    "basic": {"coll": "basic,self", "coll_base_crossover": 2},
    "python": {"coll": "basic,spacc,self", "coll_base_compiled": 0},
    "small-limit": {"coll": "^sm", "coll_base_message_limit": "1k"},
    "serial": {"coll_base_associative": 0},
}
JOBS = {
    "results": (5, list(STACKS)),
    "arguments": (3, ["default", "basic", "python"]),
    "progress": (3, ["default", "native", "python"]),
    "objects": (5, ["default"]),
    "communicators": (3, ["default", "python"]),
    "resources": (3, ["default", "basic"]),
}


@pytest.mark.parametrize(
    ("script", "stack"), [(name, s) for name, (_, stacks) in JOBS.items() for s in stacks]
)
def test_on_ranks(mpirun, script, stack):
    done = mpirun(JOBS[script][0], RANKS / f"{script}.py", mca=STACKS[stack], timeout=120)
    assert done.stdout.count("passed") > 1
    assert done.stdout.endswith("all passed\n")


@pytest.mark.slow
@pytest.mark.parametrize("coll", ["", "native,basic"])
def test_messages_really_past_2_gib(mpirun, coll):
    program = """
        import numpy as np
        from mpi4py import MPI

        comm, count = MPI.COMM_WORLD, 2**31 + 8
        data = np.zeros(count, "u1")
        data[:: 2**20], data[-1] = 3 * (comm.rank == 0), 5 * (comm.rank == 0)
        comm.Bcast(data)
        comm.Allreduce(MPI.IN_PLACE, data)
        assert (data[:: 2**20] == 6).all() and data[-1] == 10 and np.count_nonzero(data) == 2**11 + 2
        comm.Allgatherv(np.full(2, comm.rank + 1, "u1"), [data, [2, 2], [count - 2, count - 4], MPI.UINT8_T])
        assert data[-4:].tolist() == [2, 2, 1, 1]
    """
    mpirun(2, program, mca={"coll": coll}, timeout=300)
