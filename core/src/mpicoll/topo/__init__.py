"""The topo framework: which component makes a topology, and the functions that it may replace."""

from .attached import provider
from .cart import Grid
from .dims import dims_create
from .dist_graph import Adjacency, Edges
from .graph import Graph
from .module import Module
from .selection import comm_select, register

__all__ = [
    "Adjacency",
    "Edges",
    "Graph",
    "Grid",
    "Module",
    "comm_select",
    "dims_create",
    "provider",
    "register",
]
