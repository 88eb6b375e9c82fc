import textwrap
from pathlib import Path

import pytest

BETWEEN_GROUPS = Path(__file__).with_name("between_groups.py")

# Open MPI's shared memory does not reach from one job to another.
LOOPBACK = {"OMPI_MCA_btl": "self,sm,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}

ALL_SIZES = {"coll_inter_crossover": 0}

HALVES = """
    import numpy as np
    from mpi4py import MPI
    import mpicoll

    world = MPI.COMM_WORLD
    r = world.rank
    comm = world.Split(r > 0).Create_intercomm(0, world, 0 if r else 1)

    def total(comm):
        result = np.zeros(1)
        with mpicoll.trace(comm) as calls:
            comm.Allreduce(np.array([r + 1.0]), result)
        assert result[0] == (1 if r else 5) and calls[0].served_by == "inter"
        return calls[0].algorithm
"""


def test_every_collective_between_unequal_groups(mpirun):
    assert "all right" in mpirun(5, BETWEEN_GROUPS, "leaders", mca=ALL_SIZES).stdout


@pytest.mark.parametrize("compiled", [1, 0])
def test_only_large_calls_need_the_local_communicator(mpirun, compiled):
    program = """
    from mpicoll_inter import module

    def algorithms(count):
        one, each = np.full(count, r + 1.0), np.zeros((comm.remote_size, count))
        with mpicoll.trace(comm) as calls:
            comm.Allreduce(one, each[0])
            assert (each[0] == (1 if r else 5)).all()
            comm.Allgather(one, each)
            assert each[:, -1].tolist() == ([1] if r else [2, 3])
            comm.Gather(one, each, 0 if r else MPI.ROOT)
            comm.Scatter(each, one, 0 if r else MPI.ROOT)
            comm.Reduce(one, each[0], MPI.SUM, 0 if r else MPI.ROOT)
            comm.Bcast(one, 0 if r else MPI.ROOT)
            assert (one == 1).all()
            one += r
            comm.Bcast(one, [0, MPI.ROOT, MPI.PROC_NULL][r])  # rank 2 cannot know its size
            assert (one == [2, 2, 3][r]).all()
        assert {call.served_by for call in calls} == {"inter"}
        return "".join("L" if call.algorithm == "leaders" else "t" for call in calls)

    assert algorithms(33) == "ttttttt" and not module._bridges
    assert algorithms(34) == "tLttttt"  # three blocks in all
    assert algorithms(50) == "tLLLttt"
    assert algorithms(100) == "LLLLLLt"
    assert algorithms(1) == "ttttttt"
    """
    mpirun(3, HALVES + program, mca={"coll_inter_crossover": 800, "coll_base_compiled": compiled})


def test_the_serial_fold(mpirun):
    settings = ALL_SIZES | {"coll_base_associative": 0, "coll": "^native"}
    done = mpirun(5, BETWEEN_GROUPS, "leaders", "serial", mca=settings)
    assert "all right" in done.stdout


def test_without_a_local_communicator(mpirun):
    done = mpirun(3, BETWEEN_GROUPS, "leader_trees", mca={"coll_inter_max_communicators": 0})
    assert "all right" in done.stdout


def test_case_17_duplicates_and_the_local_table(mpirun):
    program = """
    from mpicoll_inter import module

    result = np.zeros(1 if r else 4, int)
    with mpicoll.trace(comm) as calls:
        comm.Iallgather(np.full(2 if r else 1, r), result).Wait()
    assert result.tolist() == ([0] if r else [1, 1, 2, 2]) and calls[0].served_by == "inter"
    assert not module._bridges, "a non-blocking call must not block to make communicators"

    total(comm)
    (bridge,) = module._bridges
    with mpicoll.trace(bridge.local) as calls:
        total(comm)
    providers = mpicoll.providers(bridge.local)
    slots = ["reduce", "bcast"] if r else ["bcast"]
    assert [call[:2] for call in calls] == [(slot, providers[slot]) for slot in slots]

    copied = []
    comm.Set_attr(MPI.Comm.Create_keyval(copy_fn=lambda *_: copied.append(1) or True), True)
    duplicates = [comm.Dup() for _ in range(4)]
    assert list(map(total, duplicates)) == ["leaders"] * 2 + ["leader_trees"] * 2
    assert len(copied) == 4
    for each in duplicates:
        each.Free()
    late, request = comm.Idup()
    request.Wait()
    assert total(late) == "leaders"
    late.Free()
    assert len(module._bridges) == 1
    """
    settings = ALL_SIZES | {"coll_inter_max_communicators": 3, "coll_inter_verbose": 1}
    done = mpirun(3, HALVES + program, mca=settings)
    assert "groups of 1 and 2 use a local communicator" in done.stderr
    assert "coll_inter_max_communicators is reached" in done.stderr


def test_the_priority(mpirun):
    program = 'assert "inter" not in mpicoll.providers(comm).values()'
    mpirun(2, textwrap.dedent(HALVES) + program, mca={"coll_inter_priority": 5})


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_spawned_job(mpirun, wrapped):
    """Without wrap, the children do not run mpicoll at all."""
    program = """
    import sys
    import numpy as np
    from mpi4py import MPI

    wrapped = sys.argv[1] == "True"
    comm = MPI.Comm.Get_parent()
    is_child = bool(comm)
    if not is_child:
        comm = MPI.COMM_WORLD.Spawn(sys.executable, ["-m", "mpi4py", *sys.argv], maxprocs=2)
    if wrapped:
        import mpicoll

        comm = mpicoll.wrap(comm)
        assert mpicoll.providers(comm)["allreduce"] == "inter"
    else:
        assert ("mpicoll" in sys.modules) != is_child

    result = np.zeros(5000)
    comm.Allreduce(np.full(5000, comm.rank + 1.0), result)
    assert (result == (1 if is_child else 3)).all()
    assert comm.bcast("work", 0 if is_child else MPI.ROOT) == ("work" if is_child else None)
    answers = comm.gather(comm.rank * 10, 0 if is_child else MPI.ROOT)
    comm.Disconnect()
    assert not comm
    if not is_child:
        print(answers, MPI.COMM_WORLD.allreduce(7))
    """
    assert mpirun(1, program, wrapped, env=LOOPBACK).stdout.strip() == "[0, 10] 7"


def test_mpi4py_futures(mpirun):
    program = """
    from mpi4py import MPI
    from mpi4py.futures import MPICommExecutor, MPIPoolExecutor

    if __name__ == "__main__":
        with MPICommExecutor(MPI.COMM_WORLD) as pool:
            if pool:
                print(list(pool.map(abs, range(-3, 0))))
        if MPI.COMM_WORLD.rank == 0:
            with MPIPoolExecutor(1) as pool:
                print(pool.submit(pow, 2, 10).result())
    """
    assert mpirun(2, program, env=LOOPBACK).stdout.splitlines() == ["[3, 2, 1]", "1024"]


def test_mpi4py_futures_with_its_own_launcher(mpirun, tmp_path):
    program = tmp_path / "pool.py"
    program.write_text(
        "from mpi4py.futures import MPIPoolExecutor\n"
        "if __name__ == '__main__':\n"
        "    with MPIPoolExecutor() as pool:\n"
        "        print(sum(pool.map(abs, range(-10, 0))))\n"
    )
    assert mpirun(3, "-m", "mpi4py.futures", program).stdout.strip() == "55"
