"""Reduce-scatter, with equal blocks."""

from mpicoll.schedule import Schedule, algorithm, phases

from . import reduce_scatter


@algorithm("reduce_scatter_block", serial=True)
def basic_linear(s: Schedule) -> None:
    """Rank 0 folds every vector in turn, then scatters: p-1 steps of n bytes, and p-1 messages."""
    whole = s.on(s.clone(s.input))
    phases.linear_reduce(whole)
    phases.linear_scatter(whole)
    s.copy(whole.blocks[s.rank], s.result)


@algorithm("reduce_scatter_block")
def recursive_doubling(s: Schedule) -> None:
    """At distance 1, 2, 4..., swap all blocks but those of the sender's group: log p steps of n bytes."""
    with phases.power_of_two_shares(s) as (group, shares):
        if group:
            for distance in phases.distances(group.size):
                partner, starts = group.rank ^ distance, range(0, group.size, distance)
                outside = [shares(start, distance) for start in starts if start ^ group.rank >= 2 * distance]
                group.send(phases.joined([shares(partner, distance), *outside]), to=partner)
                group.recv_reduce(phases.joined([shares(group.rank, distance), *outside]), source=partner)


recursive_halving = algorithm("reduce_scatter_block")(reduce_scatter.recursive_halving)
butterfly = algorithm("reduce_scatter_block")(reduce_scatter.butterfly)
traff = algorithm("reduce_scatter_block")(reduce_scatter.traff)
