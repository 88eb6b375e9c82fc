"""The subclasses. Each adds to mpi4py's class only the table that its collectives go to."""

from __future__ import annotations

from mpi4py import MPI

from .collectives import collectives_of
from .making import InterMaking, IntraMaking, Making
from .objects.moving import MovingCalls, NeighborCalls
from .objects.reducing import ReducingCalls, ScanningCalls
from .topology import CartMethods, DistGraphMethods, GraphMethods, TopologyMakers
from .wrapping import SUBCLASSES


def _subclass(stock: type[MPI.Comm], *mixins: type) -> type:
    namespace = {"__slots__": ("_table",), "__module__": __name__, "__doc__": stock.__doc__}
    bases = (*mixins, Making, MovingCalls, ReducingCalls, collectives_of(stock), stock)
    return SUBCLASSES.setdefault(stock, type(stock.__name__, bases, namespace))


_INTRA = (IntraMaking, TopologyMakers, ScanningCalls)

Intracomm = _subclass(MPI.Intracomm, *_INTRA)
Cartcomm = _subclass(MPI.Cartcomm, CartMethods, NeighborCalls, *_INTRA)
Graphcomm = _subclass(MPI.Graphcomm, GraphMethods, NeighborCalls, *_INTRA)
Distgraphcomm = _subclass(MPI.Distgraphcomm, DistGraphMethods, NeighborCalls, *_INTRA)
Intercomm = _subclass(MPI.Intercomm, InterMaking)
