from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def single_copy_is_allowed(mpirun):
    """Whether this machine lets one rank read another's memory, found out without sm."""
    done = mpirun(2, Path(__file__).with_name("probe.py"), launcher=False)
    return done.stdout.strip() == "True"
