from pathlib import Path

import pytest

from mpicoll.testing import assert_conforms


@pytest.mark.parametrize("mca", [{"coll_base_host_map": "a,a,b,b"}, {"coll_base_compiled": 0}], ids=str)
def test_legal_differences_pass(mpirun, mca):
    mpirun(4, Path(__file__).with_name("legal.py"), mca={"coll_check_timeout": 50, **mca})


def test_random_calls_of_every_slot_on_every_kind_of_communicator():
    assert_conforms("check", ranks=3, rounds=2, wraps=True, mca={"coll_check_enable": 1})


def test_off_it_loads_only_its_settings(mpirun):
    program = """
        import sys
        from mpi4py import MPI
        from mpicoll.coll import components
        assert "check" not in components(MPI.COMM_WORLD)
        assert [name for name in sys.modules if name.startswith("mpicoll_check")] == ["mpicoll_check"]
    """
    mpirun(2, program, mca={"coll_check_enable": 0, "coll_check_timeout": 1})
