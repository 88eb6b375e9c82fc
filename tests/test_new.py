"""mpicoll new. test_kit_installs.py installs what it writes with pip, and runs its tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mpicoll.testing import assert_conforms, assert_topo_conforms


def new(folder, *args):
    command = [Path(sys.executable).with_name("mpicoll"), "new", *args]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=60)


def write_and_show(folder, monkeypatch, framework, *flags):
    """Let jobs find the package, as if it were installed."""
    assert new(folder, "my_own", *flags).returncode == 0
    package = folder / "mpicoll-my_own"
    entry = 'my_own = "mpicoll_my_own"'
    assert (
        f'[project.entry-points."mpicoll.{framework}"]\n{entry}' in (package / "pyproject.toml").read_text()
    )
    assert (package / "src/mpicoll_my_own/py.typed").exists()
    assert len((package / "src/mpicoll_my_own/__init__.py").read_text().splitlines()) <= 20
    (record := package / "src/mpicoll_my_own-0.1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: mpicoll-my_own\nVersion: 0.1.0\n")
    (record / "entry_points.txt").write_text(f"[mpicoll.{framework}]\n" + entry.replace('"', ""))
    monkeypatch.setenv("PYTHONPATH", str(package / "src"), prepend=os.pathsep)


def test_a_new_component_serves(tmp_path, monkeypatch):
    write_and_show(tmp_path, monkeypatch, "coll")
    assert ("iallreduce", "my_own", "ring", 2, 0) in assert_conforms("my_own", ranks=2, rounds=2)


def test_a_new_topo_component_places_grids(tmp_path, monkeypatch):
    write_and_show(tmp_path, monkeypatch, "topo", "--topo")
    assert assert_topo_conforms("my_own", ranks=4) == {"cart"}


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "mpicoll-ring").mkdir()
    (tmp_path / "mpicoll-ring/README.md").write_text("mine")
    done = new(tmp_path, "ring")
    assert done.returncode != 0
    assert "exists already" in done.stderr
    assert [file.read_text() for file in (tmp_path / "mpicoll-ring").iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("My-Ring", "such as my_ring"),
        ("../ring", "will not do"),
        ("base", "the framework's own"),
        ("basic", "installed already"),
        ("core", "installed already"),
    ],
)
def test_a_bad_name_is_refused(tmp_path, name, message):
    done = new(tmp_path, name)
    assert done.returncode != 0
    assert message in done.stderr
    assert not list(tmp_path.iterdir())
