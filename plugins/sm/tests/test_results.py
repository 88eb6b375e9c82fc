"""Every collective, by every path, against NumPy. The sweep itself asserts that sm served each call."""

import json
from pathlib import Path

import pytest

SWEEP = Path(__file__).with_name("sweep.py")
MOVES = [
    *("bcast", "gather", "gatherv", "scatter", "scatterv"),
    *("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw"),
]


@pytest.fixture
def sweep(mpirun):
    def run(ranks, sizes, counts, operators, **mca):
        done = mpirun(ranks, SWEEP, *map(json.dumps, (sizes, counts, operators)), mca=mca, timeout=120)
        return {int(size): paths for size, paths in json.loads(done.stdout).items()}

    return run


def test_two_to_nine_ranks(sweep):
    found = sweep(9, [5, 6, 7, 8, 9], [0, 1, 3, 14, 15, 700, 9001], ["add", "compose"])
    assert set(found) == set(range(2, 10))
