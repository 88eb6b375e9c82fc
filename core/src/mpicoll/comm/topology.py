"""The topology methods of the communicator classes: they read mpi4py's arguments and call the topo module.

mpi4py's properties (`dims`, `coords`, `inedges`...) call these methods. The topo framework is imported where
it is used, so that a program without topologies never loads it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from mpi4py import MPI

from ..coll.context import find_context
from .collectives import table_of
from .wrapping import derive

if TYPE_CHECKING:
    from ..topo.attached import Topology
    from ..topo.module import Module

Ints = Sequence[int]
Method = Callable[..., Any]


def _replacing(stock: Method, collective: bool = True) -> Callable[[Method], Method]:
    """The method gets the view that the plain algorithms serve, so that no component takes its exchanges for
    the program's. A communicator that we do not serve (null, or after teardown) gets mpi4py's method."""

    def decorate(method: Method) -> Method:
        @wraps(stock)
        def call(self: Any, *args: Any, **keywords: Any) -> Any:
            table = table_of(self, collective)
            return method(table.context.plain, *args, **keywords) if table else stock(self, *args, **keywords)

        return call

    return decorate


def _adopt(parent: Any, made: MPI.Comm, module: Module) -> MPI.Comm:
    from ..topo import attached, selection

    if comm := derive(parent, made):
        selection.pass_on(parent, comm)
        attached.attach(comm, module)
    return comm


def _topology(comm: MPI.Comm) -> Topology:
    context = find_context(comm)
    topology: Topology | None = context.topology if context else None
    if topology:
        return topology
    from ..topo.attached import topology_of

    return topology_of(comm)


class TopologyMakers:
    __slots__ = ()

    @_replacing(MPI.Intracomm.Create_cart)
    def Create_cart(
        self: Any, dims: Ints, periods: Sequence[bool] | None = None, reorder: bool = False
    ) -> Any:
        from ..topo import arguments, comm_select

        grid = arguments.read_alike(
            self,
            lambda: (*arguments.read_grid(self.size, dims, periods, too_large=MPI.ERR_ARG), bool(reorder)),
            "dims, periods and reorder",
        )
        module = comm_select(self, None, "cart")
        return _adopt(self, module.cart_create(self, *grid), module)

    @_replacing(MPI.Intracomm.Create_graph)
    def Create_graph(self: Any, index: Ints, edges: Ints, reorder: bool = False) -> Any:
        from ..topo import arguments, comm_select

        graph = arguments.read_alike(
            self,
            lambda: (*arguments.read_graph(self.size, index, edges), bool(reorder)),
            "index, edges and reorder",
        )
        module = comm_select(self, None, "graph")
        return _adopt(self, module.graph_create(self, *graph), module)

    @_replacing(MPI.Intracomm.Create_dist_graph)
    def Create_dist_graph(
        self: Any,
        sources: Ints,
        degrees: Ints,
        destinations: Ints,
        weights: Ints | None = None,
        info: MPI.Info = MPI.INFO_NULL,
        reorder: bool = False,
    ) -> Any:
        from ..topo import arguments, comm_select

        read = partial(arguments.read_edges, self.size, sources, degrees, destinations, weights)
        edges = arguments.read_distributed(self, read, bool(reorder))
        module = comm_select(self, None, "dist_graph")
        return _adopt(self, module.dist_graph_create(self, edges, info, bool(reorder)), module)

    @_replacing(MPI.Intracomm.Create_dist_graph_adjacent)
    def Create_dist_graph_adjacent(
        self: Any,
        sources: Ints,
        destinations: Ints,
        sourceweights: Ints | None = None,
        destweights: Ints | None = None,
        info: MPI.Info = MPI.INFO_NULL,
        reorder: bool = False,
    ) -> Any:
        from ..topo import arguments, comm_select

        read = partial(arguments.read_adjacency, self.size, sources, destinations, sourceweights, destweights)
        adjacency = arguments.read_distributed(self, read, bool(reorder))
        module = comm_select(self, None, "dist_graph")
        return _adopt(self, module.dist_graph_create_adjacent(self, adjacency, info, bool(reorder)), module)

    @_replacing(MPI.Intracomm.Cart_map, collective=False)
    def Cart_map(self: Any, dims: Ints, periods: Sequence[bool] | None = None) -> int:
        from ..topo import arguments, placement, selection

        grid = arguments.read_grid(self.size, dims, periods, too_large=MPI.ERR_DIMS)
        module = selection.select_alone(self, "cart")
        return placement.as_rank(module.cart_map(self, *grid), "cart_map", module.component)

    @_replacing(MPI.Intracomm.Graph_map, collective=False)
    def Graph_map(self: Any, index: Ints, edges: Ints) -> int:
        from ..topo import arguments, placement, selection

        graph = arguments.read_graph(self.size, index, edges)
        module = selection.select_alone(self, "graph")
        return placement.as_rank(module.graph_map(self, *graph), "graph_map", module.component)


class CartMethods:
    __slots__ = ()

    @_replacing(MPI.Cartcomm.Sub)
    def Sub(self: Any, remain_dims: Sequence[bool]) -> Any:
        from ..topo import arguments, attached, comm_select, selection

        topology = _topology(self)
        module, grid = topology.module, topology.layout
        kept = arguments.read_alike(
            self, partial(arguments.flags, remain_dims, len(grid.dims)), "remain_dims"
        )
        if comm := derive(self, module.cart_sub(self, grid, kept)):
            selection.pass_on(self, comm)
            attached.attach(comm, comm_select(comm, module, "cart"))
        return comm

    def Get_dim(self: Any) -> int:
        """Return number of dimensions."""
        topology = _topology(self)
        return topology.module.cartdim_get(topology.layout)

    def Get_topo(self: Any) -> tuple[list[int], list[int], list[int]]:
        """Return the dimensions, the periods and this process's coordinates."""
        topology = _topology(self)
        return topology.module.cart_get(topology.layout)

    def Get_cart_rank(self: Any, coords: Ints) -> int:
        """Return the rank at these coordinates."""
        return _topology(self).rank(coords)

    def Get_coords(self: Any, rank: int) -> list[int]:
        """Return the coordinates of a rank."""
        return _topology(self).coords(rank)

    def Shift(self: Any, direction: int, disp: int) -> tuple[int, int]:
        """Return the source and the destination of a shift."""
        return _topology(self).shift(direction, disp)


class GraphMethods:
    __slots__ = ()

    def Get_dims(self: Any) -> tuple[int, int]:
        """Return the numbers of nodes and edges."""
        topology = _topology(self)
        return topology.module.graphdims_get(topology.layout)

    def Get_topo(self: Any) -> tuple[list[int], list[int]]:
        """Return the index and the edges."""
        topology = _topology(self)
        return topology.module.graph_get(topology.layout)

    def Get_neighbors(self: Any, rank: int) -> list[int]:
        """Return the neighbours of a rank."""
        return _topology(self).neighbors(rank)

    def Get_neighbors_count(self: Any, rank: int) -> int:
        """Return the number of neighbours of a rank."""
        return _topology(self).neighbors_count(rank)


class DistGraphMethods:
    __slots__ = ()

    def Get_dist_neighbors(self: Any) -> tuple[list[int], list[int], tuple[list[int], list[int]] | None]:
        """Return the sources, the destinations, and their weights or None."""
        topology = _topology(self)
        sources, destinations, weights = topology.module.dist_graph_neighbors(topology.layout)
        return sources, destinations, weights

    def Get_dist_neighbors_count(self: Any) -> tuple[int, int, bool]:
        """Return the numbers of sources and destinations, and whether edges have weights."""
        topology = _topology(self)
        return topology.module.dist_graph_neighbors_count(topology.layout)
