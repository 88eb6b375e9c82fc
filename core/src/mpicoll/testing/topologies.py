"""The ranks' side of the conformance suite for topo components."""

from __future__ import annotations

from itertools import accumulate
from math import prod
from typing import IO, Any

from mpi4py import MPI

from .. import topo


def check_topologies(world: MPI.Intracomm, plan: dict[str, Any], log: IO[str]) -> dict[str, Any]:
    kinds = {"cart": _grids, "graph": _graph, "dist_graph": _dist_graph}
    selected = [kind for kind in kinds if topo.comm_select(world, None, kind).component == plan["component"]]
    for kind in selected:
        for reorder in (False, True):
            print(f"{kind} with reorder={reorder}", file=log, flush=True)
            kinds[kind](world, reorder)
    return {"offered": selected}


def _same(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"{what} is {found}, not {expected}")


def _check_members(world: MPI.Intracomm, made: MPI.Topocomm, size: int, mapped: int | None) -> None:
    rank = made.Get_rank() if made else MPI.UNDEFINED
    ranks = sorted(each for each in MPI.Comm.allgather(world, rank) if each != MPI.UNDEFINED)
    _same("the list of new ranks", ranks, list(range(size)))
    if mapped is not None:
        _same(f"the new rank of rank {world.Get_rank()}", rank, mapped)
    if made:
        sources = [None if source == MPI.PROC_NULL else source for source in made.inedges]
        _same("what Neighbor_allgather brings", made.neighbor_allgather(rank), sources)


def _kept(world: MPI.Intracomm, size: int) -> int:
    return world.Get_rank() if world.Get_rank() < size else MPI.UNDEFINED


def _grids(world: MPI.Intracomm, reorder: bool) -> None:
    size = world.Get_size()
    shapes = [MPI.Compute_dims(n, ndims) for n in {size, max(1, size - 1)} for ndims in (1, 2, 3)]
    for number, dims in enumerate(sorted([*shapes, *(dims[::-1] for dims in shapes)])):
        periods = [bool(number >> d & 1) for d in range(len(dims))]
        grid = world.Create_cart(dims, periods, reorder)
        mapped = world.Cart_map(dims, periods) if reorder else _kept(world, prod(dims))
        _check_members(world, grid, prod(dims), mapped)
        if not grid:
            continue
        library = MPI.Cartcomm(grid)
        _same("Get_topo()", grid.Get_topo(), (dims, list(map(int, periods)), library.coords))
        for rank in range(prod(dims)):
            _same(f"Get_coords({rank})", grid.Get_coords(rank), coords := library.Get_coords(rank))
            _same(f"Get_cart_rank({coords})", grid.Get_cart_rank(coords), rank)
        for d in range(len(dims)):
            _same(f"Shift({d}, 1)", grid.Shift(d, 1), library.Shift(d, 1))
            line = grid.Sub([each == d for each in range(len(dims))])
            _same("the place in a Sub", (line.Get_rank(), line.Get_size()), (library.coords[d], dims[d]))
            line.Free()
        grid.Free()


def _graph(world: MPI.Intracomm, reorder: bool) -> None:
    for size in sorted({world.Get_size(), max(1, world.Get_size() - 1)}):
        neighbors = [sorted({(node + d) % size for d in (-3, -1, 1, 3)}) for node in range(size)]
        index, edges = list(accumulate(map(len, neighbors))), [to for each in neighbors for to in each]
        graph = world.Create_graph(index, edges, reorder)
        _check_members(world, graph, size, world.Graph_map(index, edges) if reorder else _kept(world, size))
        if graph:
            _same("the list of neighbors", graph.neighbors, neighbors[graph.Get_rank()])
            graph.Free()


def _dist_graph(world: MPI.Intracomm, reorder: bool) -> None:
    size, rank = world.Get_size(), world.Get_rank()

    def ring(node: int) -> tuple[list[int], list[int]]:
        return [(node - size // 2) % size], [(node + size // 2) % size]

    adjacent = world.Create_dist_graph_adjacent(*ring(rank), reorder=reorder)
    for graph in (adjacent, world.Create_dist_graph([rank], [1], ring(rank)[1], reorder=reorder)):
        _check_members(world, graph, size, None if reorder else rank)
        _same("the pair of edge lists", graph.inoutedges, ring(graph.Get_rank()))
        graph.Free()
