"""On 4 ranks: our constructors and queries beside the library's."""

import itertools
import random

import numpy as np
from mpi4py import MPI
from support import adjacency, as_graph, freed, random_edges, random_grid, run, state

import mpicoll
from mpicoll import topo

world = MPI.COMM_WORLD
stock = MPI.Intracomm(world)
rank, size = world.rank, world.size


def grid_answers(cart):
    dims, periods, _ = cart.Get_topo()
    spans = [range(-n - 1, 2 * n + 1, 2) if periodic else range(n) for n, periodic in zip(dims, periods)]
    return (
        (cart.rank, cart.size, cart.topo, cart.ndim, cart.dims, cart.periods, cart.coords),
        (cart.degrees, cart.inoutedges),
        [cart.Get_coords(r) for r in range(cart.size)],
        [cart.Get_cart_rank(coords) for coords in itertools.product(*spans)],
        [cart.Shift(d, disp) for d in range(len(dims)) for disp in range(-5, 6)],
    )


def graph_answers(graph):
    return (
        (graph.rank, graph.size, graph.dims, graph.topo, graph.neighbors, graph.nneighbors, graph.inoutedges),
        [(graph.Get_neighbors(r), graph.Get_neighbors_count(r)) for r in range(graph.size)],
    )


def case_random_grids_and_their_slices():
    rng = random.Random(1)
    for _ in range(8):
        dims, periods = random_grid(rng, size)
        remain = [True] + [rng.random() < 0.5 for _ in dims[1:]]
        rng.shuffle(remain)
        with (
            freed(world.Create_cart(dims, periods)) as ours,
            freed(stock.Create_cart(dims, periods)) as theirs,
        ):
            assert isinstance(ours, MPI.Cartcomm) and bool(ours) == bool(theirs)
            if ours:
                assert topo.provider(ours) == "basic" and ours.group.size == ours.size
                assert grid_answers(ours) == grid_answers(theirs) == grid_answers(MPI.Cartcomm(ours))
                with freed(ours.Sub(remain)) as our_slice, freed(theirs.Sub(remain)) as their_slice:
                    assert grid_answers(our_slice) == grid_answers(their_slice)
                    assert our_slice.allgather(rank) == their_slice.allgather(rank)


def case_random_graphs():
    rng = random.Random(2)
    for nodes in (1, 3, 4, 4, 4):
        graph = as_graph(random_edges(rng, nodes), nodes)
        with freed(world.Create_graph(*graph)) as ours, freed(stock.Create_graph(*graph)) as theirs:
            assert isinstance(ours, MPI.Graphcomm) and bool(ours) == (rank < nodes)
            if ours:
                assert graph_answers(ours) == graph_answers(theirs) == graph_answers(MPI.Graphcomm(ours))


def case_random_distributed_graphs_list_neighbours_as_stated():
    def unordered(sources, destinations, weights):
        return sorted(zip(sources, weights[0])), sorted(zip(destinations, weights[1]))

    rng = random.Random(3)
    for _ in range(5):
        edges = random_edges(rng, size)
        with freed(state(world, edges)) as ours, freed(state(stock, edges)) as theirs:
            mine = ours.Get_dist_neighbors()
            assert type(mine) is tuple
            assert mine == adjacency(edges, rank) == MPI.Distgraphcomm(ours).Get_dist_neighbors()
            assert unordered(*mine) == unordered(*theirs.Get_dist_neighbors())
            assert ours.Get_dist_neighbors_count() == (len(mine[0]), len(mine[1]), True)


def case_a_rank_without_edges_follows_the_others_in_weights():
    expected = {0: ([], [1], ([], [7])), 1: ([0], [], ([7], []))}.get(rank, ([], [], ([], [])))
    stated = ([0], [1], [1], [7]) if rank == 3 else ([], [], [], None)
    with freed(world.Create_dist_graph(*stated)) as graph:
        assert graph.Get_dist_neighbors() == expected
    stated = ([0], [1], [1], None) if rank == 3 else ([], [], [], [])
    with freed(world.Create_dist_graph(*stated)) as graph:
        assert graph.Get_dist_neighbors() == (*expected[:2], None)


def case_keeping_no_dimension_gives_each_rank_its_own_grid():
    with freed(world.Create_cart([3])) as line:
        if line:
            with freed(line.Sub([False])) as point:
                assert (point.size, point.topo, MPI.Cartcomm(point).ndim) == (1, ([], [], []), 0)
                assert point.Get_cart_rank([]) == 0 and point.neighbor_allgather(1) == []


def case_empty_topologies():
    with freed(world.Create_cart([])) as point:
        assert bool(point) == (rank == 0)
    assert not world.Create_graph([], []) and not world.Create_graph([0], [])
    with freed(world.Create_graph([0, 0, 1, 2], [2, 1])) as graph:  # node 0 has no edges
        assert rank == 3 or MPI.Graphcomm(graph).topo == graph.topo == ([0, 1, 2], [2, 1])


def case_arguments_may_be_arrays_and_keywords():
    with freed(world.Create_cart(dims=np.array([2, 2]), periods=np.array([True, False]), reorder=1)) as cart:
        assert cart.topo == ([2, 2], [1, 0], [rank // 2, rank % 2])
        assert cart.Shift(direction=np.int64(0), disp=np.int32(1)) == (rank ^ 2, rank ^ 2)
        assert (
            cart.Get_coords(rank=np.int64(2)) == [1, 0] and cart.Get_cart_rank(coords=np.array([3, 1])) == 3
        )


def case_a_duplicate_inherits_and_a_split_does_not():
    with freed(world.Create_cart([2, 2], True)) as cart:
        answers, twin = grid_answers(cart), cart.Dup()
        with freed(cart.Split(0)) as plain:
            assert not plain.is_topo and topo.provider(plain) is None
    with freed(twin):
        assert grid_answers(twin) == answers and topo.provider(twin) == "basic"


def case_a_topology_that_the_library_made_can_be_wrapped():
    theirs = stock.Create_cart([2, 2], [True, False])
    with freed(mpicoll.wrap(theirs)) as cart:
        assert topo.provider(cart) is None and grid_answers(cart) == grid_answers(theirs)
        with freed(cart.Sub([False, True])) as row:
            assert topo.provider(row) == "basic" and row.allgather(rank) == [rank & 2, rank | 1]
    theirs = stock.Create_graph([1, 2, 3, 4], [1, 0, 3, 2])
    with freed(mpicoll.wrap(theirs)) as graph:
        assert graph_answers(graph) == graph_answers(theirs)
    with freed(mpicoll.wrap(stock.Create_dist_graph_adjacent([rank ^ 1], [rank ^ 1], [4], [4]))) as graph:
        assert graph.Get_dist_neighbors() == ([rank ^ 1], [rank ^ 1], ([4], [4]))


def case_answers_are_copies():
    with freed(world.Create_dist_graph_adjacent([rank], [rank], [1], [1])) as graph:
        sources, _, (weights, _) = graph.Get_dist_neighbors()
        sources.clear()
        weights.clear()
        assert graph.Get_dist_neighbors() == ([rank], [rank], ([1], [1]))


def case_one_rank_alone_may_ask_for_a_map():
    if rank == 2:
        assert world.Cart_map([3]) == world.Graph_map([1, 2, 2], [1, 0]) == 2
        assert world.Cart_map([2]) == world.Graph_map([1, 2], [1, 0]) == MPI.UNDEFINED


run(globals())
