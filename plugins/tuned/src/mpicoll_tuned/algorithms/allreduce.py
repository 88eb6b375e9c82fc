"""Allreduce. All ranks get the same bits: each sum is made once, or in the same order everywhere."""

from mpicoll.schedule import COMMUTATIVE, Schedule, algorithm, phases, trees

from . import SEGMENT


@algorithm("allreduce", serial=True)
def basic_linear(s: Schedule) -> None:
    """Rank 0 folds every vector in turn, then sends everyone the result: 2(p-1) messages of n bytes."""
    phases.linear_reduce(s)
    phases.tree_bcast(s, trees.flat(s.rank, s.size))


@algorithm("allreduce")
def nonoverlapping(s: Schedule) -> None:
    """Reduce up a binomial tree, then broadcast down it: 2 log p steps of n bytes."""
    tree = trees.binomial(s.rank, s.size)
    phases.tree_reduce(s, tree)
    phases.tree_bcast(s, tree)


@algorithm("allreduce")
def recursive_doubling(s: Schedule, *, segment: int = 0) -> None:
    """Swap and fold the whole vector at distance 1, 2, 4...: log p steps of n bytes, plus 2 unless p = p'."""
    with s.pipeline(segment):
        if group := s.among(phases.fold_pairs(s, s.result)):
            for distance in phases.distances(group.size):
                group.send(s.result, to=group.rank ^ distance)
                group.recv_reduce(s.result, source=group.rank ^ distance)
        phases.unfold_pairs(s, s.result)


@algorithm("allreduce", needs=COMMUTATIVE)
def ring(s: Schedule) -> None:
    """Reduce one block a step round the ring, then pass the finished blocks round: 2(p-1) steps, 2n bytes."""
    phases.ring_reduce_scatter(s)
    phases.ring_allgather(s)


@algorithm("allreduce", needs=COMMUTATIVE)
def segmented_ring(s: Schedule, *, segment: int = SEGMENT) -> None:
    """The ring, on a segment of each block at a time, which stays in the cache: 2(p-1) steps, 2n bytes."""
    with s.pipeline(segment, window=2):
        ring(s)


@algorithm("allreduce")
def rabenseifner(s: Schedule) -> None:
    """Reduce-scatter by recursive halving, then allgather by recursive doubling: 2 log p steps, 2n bytes."""
    phases.rabenseifner_allreduce(s)


@algorithm("allreduce", serial=True)
def allgather_reduce(s: Schedule, *, radix: int = 4) -> None:
    """Every rank gathers all vectors and folds them itself: log p steps, pn bytes, and as much scratch."""
    vectors = [s.result if rank == s.rank else s.scratch(s.result) for rank in range(s.size)]
    phases.bruck_allgather(s.on(phases.joined(vectors)), radix)
    for rank in range(1, s.size):
        if rank == s.rank:
            s.reduce(vectors[0], s.result)
        else:
            s.reduce(vectors[rank], vectors[0] if rank < s.rank else s.result, source_first=False)


@algorithm("allreduce", needs=COMMUTATIVE)
def traff(s: Schedule) -> None:
    """Träff's reduce-scatter, then the same steps backwards: 2 log p steps and 2n bytes, for any p."""
    phases.circulant_reduce_scatter(s)
    phases.circulant_allgather(s)


@algorithm("allreduce", needs=COMMUTATIVE)
def double_binary_tree(s: Schedule, *, segment: int = SEGMENT) -> None:
    """Half goes up and down each of two trees, one's leaves the other's forks: 2 log p steps, 2n bytes."""
    jobs = list(zip(s.result.split(2), trees.double_binary(s.rank, s.size)))
    if s.rank % 2 == 0:
        jobs.reverse()  # a leaf has nothing to wait for on the way up, so that tree goes first
    with s.pipeline(segment):
        for half, tree in jobs:
            phases.tree_reduce(s.on(half), tree)
        for half, tree in reversed(jobs):
            phases.tree_bcast(s.on(half), tree)
