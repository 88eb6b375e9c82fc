import json
import re
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("mismatches.py")
ON = {"coll_check_enable": 1}

EXPECTED = {
    "call": [
        "the collective in",
        "ranks 0, 2-3 called Allreduce(10 float32, op=SUM)",
        "rank 1 called Bcast(",
    ],
    "root": [
        "the root",
        "ranks 0-1 called Bcast(10 float32, root=0)",
        "2-3 called Bcast(10 float32, root=1)",
    ],
    "operator": [
        "the operator",
        "0-2 called Allreduce(10 float32, op=SUM)",
        "3 called Allreduce(10 float32, op=MAX",
    ],
    "signature": [
        "the data",
        "ranks 0-1, 3 called Allreduce(10 float32",
        "rank 2 called Allreduce(5 float64",
    ],
    "count": ["call 1 on solver", "rank 0 sends 10 float32 to rank 3, which expects 9 float32"],
    "own_types": [
        "on the communicator made at mismatches.py:18",
        "rank 0 called Allgather(10 float32)",
        "ranks 1-3 called Allgather(10 int32)",
    ],
    "order_of_fields": ["rank 0 sends 8 bytes of mixed types to rank 1, which expects other types"],
    "one_pair": ["rank 1 sends 2 float32 to rank 2, which expects 1 float32"],
    "swapped_counts": ["rank 1 sends 2 float32 to rank 0, which expects 3", "rank 2 sends 3 float32"],
    "shares": ["rank 0 sends 4 float32 to rank 2, which expects 3 float32"],
    "neighbors": ["rank 3 sends 2 float32 to rank 0, which expects 1 float32"],
    "pickled_call": ["rank 0 called allreduce(op=SUM)", "ranks 1-3 called allgather()"],
    "pickled_root": ["ranks 0, 2 called reduce(op=SUM, root=0)", "ranks 1, 3 called reduce(op=SUM, root=1)"],
    "pickled_operator": ["the operator", "ranks 1-3 called allreduce(op=MIN)"],
    "pickled_against_buffer": ["rank 0 called Bcast(256 uint8, root=0)", "ranks 1-3 called bcast(root=0)"],
    "within_one_of_two_groups": ["(world rank 2) called Barrier()", "(world ranks 0-1, 3) called Allreduce("],
    "root_between_groups": ["(world rank 3), which expects none", "(world rank 2) sends no block"],
    "no_root_between_groups": ["one rank must pass ROOT", "called bcast(root=0)"],
    "in_place": ["disagree on IN_PLACE", "ranks 1-3 called Alltoall(1 float32, IN_PLACE)"],
}


@pytest.fixture(scope="module")
def raised(mpirun):
    return json.loads(mpirun(4, PROGRAM, mca=ON).stdout)


@pytest.mark.parametrize("case", EXPECTED)
def test_every_rank_raises_the_same_explanation(raised, case):
    (message,) = set(raised[case])
    for words in EXPECTED[case]:
        assert words in message
    source = PROGRAM.read_text().splitlines()
    sites = re.findall(r"at \S*mismatches\.py:(\d+): (.*)", message)
    assert len(sites) == message.count(" called ")
    assert all(source[int(line) - 1].strip() == text for line, text in sites)


def test_case_25_names_the_line_of_each_side(raised):
    assert re.search(r"rank 1 called .*\n.*: world.Bcast\(ten\)", raised["call"][0])
    assert re.search(r"2-3 called .*\n.*: world.Allreduce\(", raised["call"][0])


def test_ranks_of_a_subgroup_are_also_named_in_the_world(raised):
    assert "rank 1 (world rank 3) called Bcast" in raised["subgroup"][1]


@pytest.mark.parametrize("thread_level", ["multiple", "single"])
def test_blocking_against_non_blocking(mpirun, thread_level):
    program = """
        import os, time
        from mpi4py import MPI
        from mpicoll_check import MismatchError
        world = MPI.COMM_WORLD
        try:
            world.Ibarrier().Wait() if world.rank else world.Barrier()
        except MismatchError as error:
            os.write(1, f"{error}\\n".encode())
        world.sendrecv(None, 1 - world.rank)
        raise SystemExit(3)
    """
    done = mpirun(2, program, mca=ON, env={"MPI4PY_RC_THREAD_LEVEL": thread_level}, check=False)
    assert done.stdout.count("rank 0 called Barrier()") == done.stdout.count("rank 1 called Ibarrier()") == 2


def test_a_mismatch_behind_waitall_ends_the_job(mpirun):
    program = """
        from mpi4py import MPI
        world, data = MPI.COMM_WORLD, bytearray(4)
        MPI.Request.Waitall([world.Ibcast(data, root=1 - world.rank)])
        print("returned")
    """
    done = mpirun(2, program, mca=ON, check=False)
    assert done.returncode and "returned" not in done.stdout
    assert "rank 0 called Ibcast(4 uint8, root=1)" in done.stderr


@pytest.mark.parametrize(
    "absent, call", [(2, "world.Barrier()"), (0, "MPI.Request.Waitall([world.Ibarrier()])")]
)
def test_a_time_out_says_who_is_missing_and_where(mpirun, absent, call):
    program = f"""
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        if world.rank == {absent}:
            world.recv()
        {call}
    """
    done = mpirun(3, program, mca={"coll_check_timeout": 0.5}, check=False)
    assert done.returncode
    assert re.search(rf"rank {absent} has not arrived, and is\n +at .*py:5: world.recv\(\)", done.stderr)
    assert re.search(r"ranks (0-1|1-2) called I?[bB]arrier\(\)\n +at .*py:6", done.stderr)


def test_a_time_out_names_a_rank_that_has_left(mpirun):
    program = """
        from mpi4py import MPI
        if MPI.COMM_WORLD.rank == 0:
            MPI.COMM_WORLD.bcast(1)
    """
    done = mpirun(2, program, mca={"coll_check_timeout": 0.3}, check=False)
    assert done.returncode and "rank 1 has not arrived" in done.stderr
