"""python -m mpicoll: the program cannot tell, and one rank's failure ends the job."""

import subprocess
import sys
import zipapp

import pytest

SELF_PORTRAIT = """
import atexit, pickle, sys
class Thing: pass
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Thing()))).__name__))
print(sys.argv, sys.path, __name__, globals().get("__file__"), __package__, __spec__ and __spec__.name)
print([name for name in ("numpy", "mpi4py.MPI", "typer", "rich") if name in sys.modules])
sys.exit(7)
"""
WE_SERVE = """
import mpicoll, numpy
total = numpy.zeros(3)
with mpicoll.trace(MPI.COMM_WORLD) as calls:
    MPI.COMM_WORLD.Allreduce(numpy.ones(3), total)
assert [call.served_by for call in calls] == ["basic"] and total.tolist() == [2, 2, 2]
"""


def python(*args, **options):
    done = subprocess.run([sys.executable, *args], capture_output=True, text=True, timeout=60, **options)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "args",
    [
        ["app/__main__.py"],
        ["link.py"],
        ["app"],
        ["app.pyz"],
        ["-m", "app"],
        ["-mapp"],
        ["-c", SELF_PORTRAIT],
        ["-"],
        ["-c", "def f(): 1 / 0\nf()"],
        ["broken.py"],
    ],
    ids=lambda args: " ".join(args)[:16],
)
def test_the_program_runs_as_python_runs_it(tmp_path, args):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(SELF_PORTRAIT)
    (tmp_path / "link.py").symlink_to("app/__main__.py")
    (tmp_path / "broken.py").write_text("def f(:\n")
    zipapp.create_archive(tmp_path / "app")
    args = [*args, "--mca", "two words", "-h"]
    options = {"cwd": tmp_path, "input": SELF_PORTRAIT}
    ours, stock = python("-m", "mpicoll", *args, **options), python(*args, **options)
    assert ours[:2] == stock[:2]
    # From Python 3.13 on, python itself also quotes the lines of -c.
    assert [line for line in ours[2].splitlines() if line not in stock[2]] == []
    assert ours[2].splitlines()[-1:] == stock[2].splitlines()[-1:]


@pytest.mark.parametrize(
    ("args", "message"),
    [([], "usage:"), (["missing.py"], "can't open file"), (["--mca", "coll"], "a name and a value")],
)
def test_bad_arguments_are_explained(args, message):
    status, _, said = python("-m", "mpicoll", *args)
    assert status == 2
    assert message in said


def test_without_an_mpi_library_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("MPI4PY_LIBMPI", str(tmp_path / "libmpi.so"))
    for args in (["-c", "from mpi4py import MPI"], ["info"]):
        status, _, said = python("-m", "mpicoll", *args)
        assert status == 1
        assert "pip install mpich" in said


def test_a_program_that_starts_and_ends_mpi_itself(mpirun):
    program = f"""
import mpi4py
mpi4py.rc.initialize = mpi4py.rc.finalize = False
from mpi4py import MPI
assert not MPI.Is_initialized()
assert MPI.Init_thread(MPI.THREAD_FUNNELED) == MPI.Query_thread() == MPI.THREAD_FUNNELED
{WE_SERVE}
MPI.Finalize()
"""
    mpirun(2, program, mca={"coll": "basic,self,native", "coll_basic_priority": 30})


def test_a_program_that_pickles_and_frees_the_world(mpirun):
    program = f"""
import copy, pickle, mpi4py.MPI as MPI
for comm in MPI.COMM_WORLD, MPI.COMM_SELF:
    assert pickle.loads(pickle.dumps(comm)) is comm
    assert copy.copy(comm) == copy.deepcopy(comm) == comm
    comm.free()
{WE_SERVE}
"""
    mpirun(2, program, mca={"coll": "basic,self"})


def test_a_program_that_reaches_mpi_through_a_plugin(mpirun):
    mpirun(2, f"import mpicoll.coll.builtin.basic\nfrom mpi4py import MPI\n{WE_SERVE}", mca={"coll": "basic"})


@pytest.mark.parametrize(
    ("failure", "status", "message"), [("1 / 0", 1, "ZeroDivisionError"), ("raise SystemExit(3)", 3, "")]
)
def test_one_ranks_failure_ends_the_job(mpirun, failure, status, message):
    program = f"""
        from mpi4py import MPI
        if MPI.COMM_WORLD.rank == 1:
            {failure}
        MPI.COMM_WORLD.Barrier()
    """
    done = mpirun(3, program, check=False, timeout=30)
    assert done.returncode == status
    assert message in done.stderr


def test_a_failure_before_mpi_starts_ends_the_job(mpirun):
    program = """
        import os
        assert os.environ.get("PMI_RANK", os.environ.get("PMIX_RANK")) != "1", "no data on this host"
        from mpi4py import MPI
        MPI.COMM_WORLD.Barrier()
    """
    done = mpirun(2, program, check=False, timeout=30)
    assert done.returncode != 0
    assert "no data on this host" in done.stderr
