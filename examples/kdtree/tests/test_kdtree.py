from mpicoll import jobs
from mpicoll.testing import assert_topo_conforms

HOSTS_BY_CELL = """
import mpicoll.topo
from mpi4py import MPI

grid = MPI.COMM_WORLD.Create_cart([2, 4], reorder=True)
hosts = grid.gather(MPI.COMM_WORLD.rank % 2)
if grid.rank == 0:
    print(mpicoll.topo.provider(grid), *hosts)
"""


def test_the_grids_obey_mpi():
    assert assert_topo_conforms("kdtree", ranks=6, mca={"coll_base_host_map": "0,1,2,0,1,0"}) == {"cart"}


def test_two_hosts_get_a_square_each():
    in_turn = {"coll_base_host_map": "0,1,0,1,0,1,0,1"}
    job = jobs.prepare(8, ["-m", "mpicoll", "-c", HOSTS_BY_CELL], mca=in_turn, one_host=True)
    assert jobs.run(job, timeout=120).stdout == "kdtree 0 0 1 1 0 0 1 1\n"
