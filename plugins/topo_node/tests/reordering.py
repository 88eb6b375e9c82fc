"""On two hosts of 2 ranks: each kind of topology is reordered, and still works.

The argument is the component that must serve a grid on one host.
"""

import sys

import numpy as np
from mpi4py import MPI

import mpicoll
from mpicoll import topo

world = MPI.COMM_WORLD.Split(key=[0, 3, 1, 2][MPI.COMM_WORLD.rank])
rank = world.rank
host = mpicoll.hosts(world)[rank]
assert mpicoll.hosts(world) == [0, 1, 1, 0]


def crossings(comm, weights=None):
    """Found by asking the neighbours where they are."""
    assert topo.provider(comm) == "node"
    assert comm.neighbor_allgather(comm.rank) == [None if r == MPI.PROC_NULL else r for r in comm.inedges]
    remote = [theirs not in (None, host) for theirs in comm.neighbor_allgather(host)]
    return comm.allreduce(int(np.dot(remote, weights or [1] * len(remote))))


kept, grid = world.Create_cart([2, 2]), world.Create_cart([2, 2], reorder=True)
assert kept.rank == rank and (crossings(kept), crossings(grid)) == (8, 4)
assert grid.rank == world.Cart_map([2, 2]) and grid.coords == MPI.Cartcomm(grid).coords
for remain in ([True, False], [False, True]):  # one of these lies on a single host
    assert topo.provider(grid.Sub(remain)) == "node"

line = world.Create_cart([3], reorder=True)
assert not line if rank == 3 else line.rank == rank  # a, b, b is as good as it gets
assert "pymetis" not in sys.modules

pairs = [1, 2, 3, 4], [1, 0, 3, 2]
graph = world.Create_graph(*pairs, reorder=True)
assert (crossings(world.Create_graph(*pairs)), crossings(graph)) == (4, 0)
assert graph.rank == world.Graph_map(*pairs)

# A ring whose edges 0-1 and 2-3 are heavy.
weight = [9, 1, 9, 1]
stated = [rank], [1], [(rank + 1) % 4], [weight[rank]]
adjacent = [(rank - 1) % 4], [(rank + 1) % 4], [weight[rank - 1]], [weight[rank]]
for ring in (
    world.Create_dist_graph(*stated, reorder=True),
    world.Create_dist_graph_adjacent(*adjacent, reorder=True),
):
    k = ring.rank
    assert ring.Get_dist_neighbors() == ([(k - 1) % 4], [(k + 1) % 4], ([weight[k - 1]], [weight[k]]))
    assert crossings(ring, [weight[k - 1]]) == 2

partner = [rank ^ 1] + [MPI.PROC_NULL] * (rank == 0)
paired = world.Create_dist_graph_adjacent(partner, partner, reorder=True)
assert paired.inedges == [paired.rank ^ 1] + [MPI.PROC_NULL] * (paired.rank == 0)
assert mpicoll.hosts(paired)[paired.rank ^ 1] == mpicoll.hosts(paired)[paired.rank]

# 8 edges, where the test allows 7
assert world.Create_dist_graph([rank], [2], [rank ^ 1] * 2, reorder=True).rank == rank

one_host = world.Split(host).Create_cart([2], reorder=True)
assert topo.provider(one_host) == sys.argv[1]
