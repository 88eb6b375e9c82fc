"""The topology methods of the communicator classes."""

from __future__ import annotations

from mpi4py import MPI

from .making import deriving


class TopologyMakers:
    __slots__ = ()

    Create_cart = deriving(MPI.Intracomm.Create_cart)
    Create_graph = deriving(MPI.Intracomm.Create_graph)
    Create_dist_graph = deriving(MPI.Intracomm.Create_dist_graph)
    Create_dist_graph_adjacent = deriving(MPI.Intracomm.Create_dist_graph_adjacent)


class CartMethods:
    __slots__ = ()

    Sub = deriving(MPI.Cartcomm.Sub)


class GraphMethods:
    __slots__ = ()


class DistGraphMethods:
    __slots__ = ()
