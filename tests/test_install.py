"""Each way of installing gives something that runs a job, in a new environment outside the checkout."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from mpicoll import jobs

ROOT = Path(__file__).parents[1]
PLUGINS = {file.parent.name for file in ROOT.glob("plugins/*/pyproject.toml")}
PROGRAM = """
import json, mpicoll, numpy
from mpi4py import MPI
from mpicoll import coll, engine, topo

total = numpy.zeros(1000)
with mpicoll.trace(MPI.COMM_WORLD) as calls:
    MPI.COMM_WORLD.Allreduce(numpy.ones(1000), total)
assert (total == 2).all() and "site-packages" in mpicoll.__file__
topo.selection.framework.open()
found = {c.name: c.state for c in coll.selection.framework.components}
found |= {"topo_" + c.name: c.state for c in topo.selection.framework.components}
assert "failed" not in found.values(), found
if MPI.COMM_WORLD.rank == 0:
    plugins = sorted(found.keys() - {"basic", "native", "self"})
    print(json.dumps({"plugins": plugins, "served_by": calls[0].served_by, **engine.describe()}))
"""


def call(*argv, cwd=None, **variables):
    env = jobs.isolated_environment() | {"UCX_TLS": "self,sm", **variables}
    done = jobs.run(jobs.Job([str(word) for word in argv], env), timeout=900, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    def __init__(self, folder):
        self.folder = folder
        call(sys.executable, "-m", "venv", folder)

    def pip(self, *args, **options):
        call(self.folder / "bin/python", "-m", "pip", *args, **options)

    def run_job(self):
        return json.loads(call(self.folder / "bin/mpicoll", "run", "-n", 2, "-c", PROGRAM, cwd=self.folder))


@pytest.fixture
def checkout(tmp_path):
    """A copy of the sources, without build products."""
    copy = tmp_path / "checkout"
    listed = call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines()
    for name in filter(lambda name: (ROOT / name).is_file(), listed):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    return copy


@pytest.fixture
def new(tmp_path):
    return Environment(tmp_path / "environment")


def test_the_import_rules_cover_every_plugin():
    settings = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    assert [name for name in PLUGINS if settings.count(f"mpicoll_{name}") < 3] == []


@pytest.mark.slow
def test_from_a_checkout_and_then_without_one_plugin(checkout, new):
    new.pip("install", ".[mpich]", cwd=checkout)
    shutil.rmtree(checkout)
    found = new.run_job()
    assert (set(found["plugins"]), found["served_by"]) == (PLUGINS, "sm")
    new.pip("uninstall", "--yes", "mpicoll-sm")
    found = new.run_job()
    assert set(found["plugins"]) == PLUGINS - {"sm"}
    assert found["served_by"] != "sm"


@pytest.mark.slow
def test_from_a_git_url(checkout, new):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        call(*git, *step, cwd=checkout)
    new.pip("install", f"git+{checkout.as_uri()}", "mpich")
    found = new.run_job()
    assert (set(found["plugins"]), found["served_by"]) == (PLUGINS, "sm")


@pytest.mark.slow
def test_from_wheels_built_from_the_sdists(checkout, new, tmp_path):
    dist = tmp_path / "dist"
    for part in (".", "core", *(f"plugins/{name}" for name in PLUGINS)):
        call(sys.executable, "-m", "build", "--outdir", dist, checkout / part)
    shutil.rmtree(checkout)
    new.pip("install", *dist.glob("mpicoll_core-*.whl"), "mpich", "pymetis")  # all that comes from others
    new.pip("install", "--no-index", "--only-binary=:all:", "--find-links", dist, "mpicoll")
    found = new.run_job()
    assert (set(found["plugins"]), found["served_by"]) == (PLUGINS, "sm")


@pytest.mark.slow
def test_the_core_and_one_plugin(checkout, new):
    new.pip("install", "./core", "./plugins/spacc", "mpich", cwd=checkout)
    found = new.run_job()
    assert (found["plugins"], found["served_by"]) == (["spacc"], "spacc")
    assert found["executor"].startswith("compiled")


@pytest.mark.slow
def test_without_a_compiler(checkout, new):
    new.pip("install", ".[mpich]", cwd=checkout, CC="false")
    found = new.run_job()
    assert found["executor"].startswith("Python")
    assert found["served_by"] != "sm"
