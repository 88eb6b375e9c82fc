from pathlib import Path

import pytest

ACROSS_HOSTS = Path(__file__).with_name("across_hosts.py")
SMALL_SEGMENTS = {"coll_han_segment_size": 1024}
TWO_BY_TWO = {"coll_base_host_map": "a,a,b,b"}

PRELUDE = """
    import numpy as np
    from mpi4py import MPI
    import mpicoll
    from mpicoll_han import module

    world = MPI.COMM_WORLD

    def server(comm, count=1):
        total = np.zeros(count)
        with mpicoll.trace(comm) as calls:
            comm.Allreduce(np.full(count, comm.rank + 1.0), total)
        assert (total == comm.size * (comm.size + 1) / 2).all()
        return calls[0].served_by
"""


def test_unequal_pretended_hosts_without_native(mpirun):
    mca = {"coll_base_host_map": "a,a,a,b,c,c", "coll": "^native", **SMALL_SEGMENTS}
    assert "all right on hosts [0, 0, 0, 1, 2, 2]" in mpirun(6, ACROSS_HOSTS, mca=mca).stdout


def test_without_a_progress_thread(mpirun):
    mca = {"coll_base_host_map": "a,b,b", "coll": "^native", **SMALL_SEGMENTS}
    assert "all right on hosts [0, 1, 1]" in mpirun(3, ACROSS_HOSTS, "single", mca=mca).stdout


def test_real_hosts(real_hosts):
    done = real_hosts([1, 2]).run(ACROSS_HOSTS, mca={"coll_han_priority": 35, **SMALL_SEGMENTS})
    assert "all right on hosts [0, 1, 1]" in done.stdout


def test_a_vector_crosses_the_link_once(real_hosts):
    """With the ranks dealt round the hosts, where an algorithm that knows no hosts sends it twice."""
    made = real_hosts([2, 2])
    made.run(PRELUDE + '    assert server(world.Split(0, world.rank % 2), 1_000_000) == "han"')
    assert all(8e6 < sent < 10e6 for sent in made.bytes_sent())


def test_the_default_stack_leaves_the_rest_to_native(mpirun):
    program = """
    from mpicoll.bench import COLLECTIVES, Cell
    from mpicoll.bench.workloads import Workload

    assert server(world) == "native" and not module._in_use
    for name in *COLLECTIVES, *("i" + name for name in COLLECTIVES):
        for size in 8, 1 << 20:
            with mpicoll.trace(world) as calls:
                assert Workload(Cell(name, size), world.rank, world.size).check(world)
            nbytes = size * (world.size if name in ("allgather", "gather", "scatter") else 1)
            ours = nbytes >= module.WINS_FROM.get(name, np.inf)
            # Without large counts (MPI 4), native cannot know that all ranks' vectors fit the library.
            rest = "basic" if name[-1] in "vw" and MPI.Get_version() < (4, 0) else "native"
            assert {call.served_by for call in calls} == {"han" if ours else rest}, calls

    (levels,) = module._in_use
    with mpicoll.trace(levels.host) as calls:
        assert server(world, 1 << 18) == "han"
    segments = [call.slot for call in calls]
    assert segments[:2] == ["reduce"] * 2 and segments.count("bcast") == segments.count("reduce") > 1
    assert {call.served_by for call in calls} == {mpicoll.providers(levels.host)["reduce"]}

    for color in world.rank // 2, world.rank % 2:  # one host; one rank on each
        assert "han" not in mpicoll.providers(world.Split(color)).values()
    """
    mpirun(4, PRELUDE + program, mca=TWO_BY_TWO)


def test_the_serial_fold_is_handed_down(mpirun):
    program = """
    total = np.zeros(1 << 18, "f4")
    world.Allreduce(np.full(1 << 18, [1e8, 1, -1e8, 1][world.rank], "f4"), total)
    assert (total == 1).all()
    assert mpicoll.providers(world)["bcast"] == "han" != server(world)
    """
    mpirun(4, PRELUDE + program, mca={"coll": "han,basic,self", "coll_base_associative": 0, **TWO_BY_TWO})


def test_duplicates(mpirun):
    program = """
    from concurrent.futures import ThreadPoolExecutor

    live = [world.Dup() for _ in range(6)]
    assert not module._in_use
    assert [server(each) == "han" for each in live] == [True] * 4 + [False] * 2
    for each in live[:: 1 if world.rank else -1]:  # so the ranks keep different spare levels
        each.Free()
    assert len(module._in_use) == 1

    names = set()
    for _ in range(3):
        twin, request = world.Idup()
        request.Wait()
        assert server(twin) == "han"
        names |= {levels.name for levels in module._in_use}
        twin.Free()
    assert len(names) == 1, "each duplicate takes over the levels of the last"

    assert server(world) == "han"
    mpicoll.ft_event("checkpoint")
    mpicoll.ft_event("continue")
    assert server(world, 3000) == "han"

    pair = [world.Dup(), world.Dup()][:: 1 if world.rank % 2 else -1]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(server, pair, [3000] * 2)) == ["han"] * 2

    other = world.Split()
    assert server(other) == "han"
    before = len(module._in_use)
    other.Free()
    assert len(module._in_use) == before - 1
    """
    mca = {
        "coll": "^native",
        "coll_han_max_communicators": 4,
        "coll_base_host_map": "a,a,b",
        **SMALL_SEGMENTS,
    }
    mpirun(3, PRELUDE + program, mca=mca)


@pytest.mark.slow
def test_more_live_duplicates_than_mpich_could_split(mpirun):
    program = """
    live = [world.Dup() for _ in range(1500)]
    assert [server(each) for each in live].count("han") == 64
    """
    mpirun(3, PRELUDE + program, mca={"coll": "^native", "coll_base_host_map": "a,a,b"}, timeout=300)
