"""Reduce-scatter, with blocks of any sizes."""

from mpicoll.schedule import COMMUTATIVE, Schedule, algorithm, phases, trees


@algorithm("reduce_scatter", name="non-overlapping")
def non_overlapping(s: Schedule) -> None:
    """Reduce up a binomial tree, then scatter from rank 0: log p steps of n bytes, and p-1 messages."""
    whole = s.on(s.clone(s.input))
    phases.tree_reduce(whole, trees.binomial(s.rank, s.size))
    phases.linear_scatter(whole)
    s.copy(whole.blocks[s.rank], s.result)


@algorithm("reduce_scatter", needs=COMMUTATIVE)
def recursive_halving(s: Schedule) -> None:
    """Give half of the remaining blocks to the rank at distance p/2, p/4...: log p steps, n bytes."""
    with phases.power_of_two_shares(s) as (group, shares):
        if group:
            for distance in reversed(phases.distances(group.size)):
                partner = group.rank ^ distance
                group.send(shares(partner, distance), to=partner)
                group.recv_reduce(shares(group.rank, distance), source=partner)


@algorithm("reduce_scatter", needs=COMMUTATIVE)
def ring(s: Schedule, *, segment: int = 0) -> None:
    """Each block goes round the ring and gathers its sum on the way: p-1 steps, n bytes."""
    with s.pipeline(segment):
        phases.ring_reduce_scatter(s)


@algorithm("reduce_scatter")
def butterfly(s: Schedule) -> None:
    """Halve at distance 1, 2, 4..., keeping rank order, then swap shares home: log p + 1 steps, n bytes."""
    with phases.power_of_two_shares(s) as (group, shares):
        if group:
            held = 0  # ends as this rank with its bits reversed
            for distance in phases.distances(group.size):
                width = group.size // (2 * distance)
                held += width if group.rank & distance else 0
                group.send(shares(held ^ width, width), to=group.rank ^ distance)
                group.recv_reduce(shares(held, width), source=group.rank ^ distance)
            if held != group.rank:
                group.send(shares(held, 1), to=held)
                group.recv(shares(group.rank, 1), source=held)


@algorithm("reduce_scatter", needs=COMMUTATIVE)
def traff(s: Schedule) -> None:
    """Träff's halving on a circulant graph: log p steps and n bytes, for any p."""
    phases.circulant_reduce_scatter(s)
