"""Broadcast. With m segments, a tree of depth d takes d + m - 1 steps of one segment to each child."""

from mpicoll.schedule import Schedule, Tree, algorithm, phases, trees

from . import SEGMENT


def _down(s: Schedule, tree: Tree, segment: int) -> None:
    with s.pipeline(segment):
        phases.tree_bcast(s, tree)


@algorithm("bcast")
def basic_linear(s: Schedule) -> None:
    """The root sends to every rank: p-1 messages of n bytes."""
    phases.tree_bcast(s, trees.flat(s.rank, s.size, s.root))


@algorithm("bcast")
def chain(s: Schedule, *, fanout: int = 4, segment: int = SEGMENT) -> None:
    """Segments flow down several chains: depth p/fanout, and the root sends n bytes to each."""
    _down(s, trees.chains(s.rank, s.size, s.root, fanout), segment)


@algorithm("bcast")
def pipeline(s: Schedule, *, segment: int = SEGMENT) -> None:
    """Segments flow down one chain: depth p-1, and no rank sends more than n bytes."""
    _down(s, trees.chains(s.rank, s.size, s.root, 1), segment)


@algorithm("bcast")
def split_binary_tree(s: Schedule, *, segment: int = 0) -> None:
    """Half goes down each side of a binary tree, then the sides swap halves: depth log p + 1, 1.5n bytes."""
    t = s.from_root()
    tree = trees.binary(t.rank, t.size)
    halves = s.result.split(2)  # odd ranks are on one side, even on the other
    with s.pipeline(segment):
        if tree.parent is not None:
            t.recv(halves[t.rank], source=tree.parent)
        for child in tree.children:
            t.send(halves[child], to=child)
    partner = (t.rank + 1 if t.rank % 2 else t.rank - 1) % t.size  # the root helps an odd rank left over
    if partner and (t.rank + partner) % 2:
        t.send(halves[t.rank], to=partner)
    if t.rank:
        t.recv(halves[t.rank + 1], source=partner)


@algorithm("bcast")
def binary_tree(s: Schedule, *, segment: int = 0) -> None:
    """Down a binary tree: depth log p, 2n bytes."""
    _down(s, trees.binary(s.rank, s.size, s.root), segment)


@algorithm("bcast")
def binomial(s: Schedule, *, segment: int = 0) -> None:
    """The number of ranks that hold the data doubles at each step: log p steps of n bytes."""
    _down(s, trees.binomial(s.rank, s.size, s.root), segment)


@algorithm("bcast")
def knomial(s: Schedule, *, radix: int = 4, segment: int = 0) -> None:
    """The binomial tree in base k: log_k p steps, each of k-1 messages of n bytes."""
    _down(s, trees.knomial(s.rank, s.size, s.root, radix), segment)


@algorithm("bcast")
def scatter_allgather(s: Schedule) -> None:
    """A binomial scatter, then an allgather by recursive doubling: 2 log p steps, 2n bytes."""
    t = s.from_root().on(s.result)
    phases.binomial_scatter(t)
    tree = trees.binomial(t.rank, t.size)
    for distance in phases.distances(t.size):
        partner = t.rank ^ distance
        ours, theirs = (
            t.blocks[r & -distance : min((r & -distance) + distance, t.size)] for r in (t.rank, partner)
        )
        # The first rank of the two groups has both from the scatter. One without a partner asks its parent.
        if partner < t.size and partner % (2 * distance):
            t.send(ours, to=partner)
        if tree.parent is not None and t.rank % (2 * distance):
            t.recv(theirs, source=partner if partner < t.size else tree.parent)
        for child in tree.children:
            if child - t.rank < distance and child ^ distance >= t.size:
                t.send(theirs, to=child)


@algorithm("bcast")
def scatter_allgather_ring(s: Schedule) -> None:
    """A binomial scatter, then the missing blocks go round the ring: log p + p-1 steps, 2n bytes."""
    t = s.from_root().on(s.result)
    phases.binomial_scatter(t)
    ours, theirs = (trees.binomial_span(rank, t.size) for rank in (t.rank, t.right))
    for step in range(t.size - 1):
        if step < t.size - (theirs.stop - theirs.start):
            t.send(t.blocks[t.rank - step], to=t.right)
        if step < t.size - (ours.stop - ours.start):
            t.recv(t.blocks[t.left - step], source=t.left)
