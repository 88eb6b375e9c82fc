"""Reduce. With m segments, a tree of depth d takes d + m - 1 steps of one segment from each child.

`max_requests` limits the segments that a rank has in flight.
"""

from mpicoll.schedule import COMMUTATIVE, Schedule, Tree, algorithm, phases, trees

from . import SEGMENT

_WINDOW = 4


def _up(s: Schedule, tree: Tree, segment: int, max_requests: int) -> None:
    with s.pipeline(segment, max_requests or _WINDOW):
        phases.tree_reduce(s, tree)


@algorithm("reduce", serial=True)
def linear(s: Schedule) -> None:
    """The root folds every rank's vector in turn: p-1 steps of n bytes."""
    phases.linear_reduce(s)


@algorithm("reduce", needs=COMMUTATIVE)
def chain(s: Schedule, *, fanout: int = 4, segment: int = SEGMENT, max_requests: int = 0) -> None:
    """Segments flow up several chains: depth p/fanout, and the root folds n bytes from each."""
    _up(s, trees.chains(s.rank, s.size, s.root, fanout), segment, max_requests)


@algorithm("reduce", needs=COMMUTATIVE)
def pipeline(s: Schedule, *, segment: int = SEGMENT, max_requests: int = 0) -> None:
    """Segments flow up one chain: depth p-1, and no rank folds more than n bytes."""
    _up(s, trees.chains(s.rank, s.size, s.root, 1), segment, max_requests)


@algorithm("reduce", needs=COMMUTATIVE)
def binary(s: Schedule, *, segment: int = 0, max_requests: int = 0) -> None:
    """Up a binary tree: depth log p, 2n bytes."""
    _up(s, trees.binary(s.rank, s.size, s.root), segment, max_requests)


@algorithm("reduce", needs=COMMUTATIVE)
def binomial(s: Schedule, *, segment: int = 0, max_requests: int = 0) -> None:
    """The number of ranks that hold a partial result halves at each step: log p steps of n bytes."""
    _up(s, trees.binomial(s.rank, s.size, s.root), segment, max_requests)


@algorithm("reduce", name="in-order_binary")
def in_order_binary(s: Schedule, *, segment: int = 0, max_requests: int = 0) -> None:
    """Up a binary tree that keeps rank order, and from its top to the root: depth log p + 1, 2n bytes."""
    with s.pipeline(segment, max_requests or _WINDOW):
        phases.tree_reduce(s, trees.in_order_binary(s.rank, s.size))
        phases.hand_over(s, s.result, source=s.size - 1, to=s.root)


@algorithm("reduce")
def rabenseifner(s: Schedule) -> None:
    """Reduce-scatter by recursive halving, then a binomial gather: 2 log p steps, 2n bytes."""
    phases.rabenseifner_reduce(s)


@algorithm("reduce", needs=COMMUTATIVE)
def knomial(s: Schedule, *, radix: int = 4, segment: int = 0, max_requests: int = 0) -> None:
    """The binomial tree in base k: log_k p steps, each of k-1 messages of n bytes."""
    _up(s, trees.knomial(s.rank, s.size, s.root, radix), segment, max_requests)
