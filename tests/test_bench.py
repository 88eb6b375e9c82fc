"""The benchmark measures what it says and notices wrong results. No test depends on a time."""

import csv
import json
import sys
from statistics import geometric_mean

import pytest

from mpicoll import jobs
from mpicoll.bench import COLLECTIVES, Plan, parse_sizes


def test_the_usual_sizes_span_the_range_and_are_not_all_powers_of_two():
    sizes = [cell.size for cell in Plan().cells(2)]
    assert (sizes[0], sizes[-1]) == (8, 64 << 20)
    assert sum(size & (size - 1) != 0 for size in sizes) >= len(sizes) // 3
    assert parse_sizes("5,2k:8K") == [5, 2048, 6152, 8192]
    assert max(cell.size for cell in Plan(["alltoall"]).cells(64)) * 64 <= 128 << 20


def test_every_workload_passes_when_right_and_fails_when_wrong(mpirun):
    program = """
        import itertools
        from mpi4py import MPI
        from mpicoll.bench.plan import COLLECTIVES, FORMS, WITH_OBJECTS, Plan
        from mpicoll.bench.workloads import Workload

        class Idle:
            def __getattr__(self, name):
                return lambda *args: MPI.Request() if name.startswith("I") else None

        comm = MPI.COMM_WORLD
        for form, in_place, vary in itertools.product(FORMS, [False, True], [False, True]):
            if form == "object" and in_place:
                continue
            names = WITH_OBJECTS if form == "object" else [*COLLECTIVES, "iallreduce"]
            dtype = "int32" if vary else "float64"
            for cell in Plan(names, [8, 9000], [dtype], "sum", form, in_place, vary).cells(3):
                workload = Workload(cell, comm.rank, comm.size)
                workload.run(comm, 3)
                assert workload.check(comm), cell
                assert cell.collective == "barrier" or not all(comm.allgather(workload.check(Idle()))), cell
    """
    mpirun(3, program, launcher=False)


def test_bench_starts_a_job_and_writes_its_files(tmp_path):
    files = ["--json", "out.json", "--csv", "out.csv", "--plot", "out.svg"]
    options = ["Allreduce", "--sizes", "64,100k", "--seconds", "0.01", "--mca", "coll_spacc_priority", "99"]
    job = jobs.Job(
        [sys.executable, "-m", "mpicoll", "bench", *options, *files], jobs.prepare(1, [], one_host=True).env
    )
    done = jobs.run(job, timeout=60, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    saved = json.loads((tmp_path / "out.json").read_text())
    rows = saved["results"]
    assert (saved["version"], saved["job"]["ranks"], saved["job"]["settings"]["coll_spacc_priority"]) == (
        1,
        2,
        99,
    )
    assert [(row["size"], row["served_by"], row["right"]) for row in rows] == [
        (64, "spacc", True),
        (102400, "spacc", True),
    ]
    mean = geometric_mean(row["library_seconds"] / row["seconds"] for row in rows)
    assert saved["geometric_mean"] == pytest.approx(mean)
    assert f"geometric mean {mean:.2f}x" in done.stdout
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [float(row["ratio"]) for row in csv.DictReader(file)] == [row["ratio"] for row in rows]
    assert "Allreduce float64 sum" in (tmp_path / "out.svg").read_text()


def test_bench_under_mpiexec_prints_once_and_covers_every_collective(mpirun):
    done = mpirun(3, "-m", "mpicoll", "bench", "all", "--sizes=1k", "--seconds=0.001", launcher=False)
    titles = [line.split()[0].lower() for line in done.stdout.splitlines() if ", 3 ranks" in line]
    assert titles == [*COLLECTIVES, "iallreduce"]


def test_a_wrong_result_fails_the_run(mpirun):
    program = """
        import sys, mpicoll
        from mpicoll.cli.main import main
        from mpicoll.coll import register

        class Lazy:
            @mpicoll.hookimpl
            def comm_query(self):
                return mpicoll.Module(100, scan=lambda call: None)

        register("lazy", Lazy())
        sys.argv[1:] = ["bench", "scan", "--sizes=8", "--seconds=0.001"]
        main()
    """
    done = mpirun(2, program, launcher=False, check=False)
    assert done.returncode != 0
    assert done.stdout.count("WRONG") == 1
