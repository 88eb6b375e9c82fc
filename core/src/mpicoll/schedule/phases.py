"""Phases that algorithms share. Each works on a schedule's `result` or `blocks`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from . import trees
from .builder import Schedule
from .regions import Region
from .trees import Tree


def distances(size: int) -> list[int]:
    """1, 2, 4... below `size`."""
    return [1 << step for step in range((size - 1).bit_length())]


def tree_bcast(s: Schedule, tree: Tree) -> None:
    """Pass the result down a tree, to the largest subtree first."""
    if tree.parent is not None:
        s.recv(s.result, source=tree.parent)
    for child in reversed(tree.children):
        s.send(s.result, to=child)


def tree_reduce(s: Schedule, tree: Tree) -> None:
    """Fold the children's results into ours, and pass it up."""
    for child in tree.children:
        s.recv_reduce(s.result, source=child)
    if tree.parent is not None:
        s.send(s.result, to=tree.parent)


def tree_barrier(s: Schedule, tree: Tree) -> None:
    """Signal up a tree, and back down."""
    s.wait_for(*tree.children)
    if tree.parent is not None:
        s.notify(tree.parent)
        s.wait_for(tree.parent)
    for child in reversed(tree.children):
        s.notify(child)


def hand_over(s: Schedule, region: Region, source: int, to: int) -> None:
    """Move a region from one rank to the same region on another."""
    if s.rank == source != to:
        s.send(region, to=to)
    elif s.rank == to != source:
        s.recv(region, source=source)


def linear_reduce(s: Schedule) -> None:
    """The root folds every rank's vector in turn, strictly from left to right."""
    if not s.is_root:
        s.send(s.result, to=s.root)
        return
    if s.root > 0:
        lower_ranks = s.scratch(s.result)
        s.recv(lower_ranks, source=0)
        for source in range(1, s.root):
            s.recv_reduce(lower_ranks, source, source_first=False)
        s.reduce(lower_ranks, s.result)
    for source in range(s.root + 1, s.size):
        s.recv_reduce(s.result, source)


def linear_gather(s: Schedule) -> None:
    """Every rank sends its block straight to the root."""
    if not s.is_root:
        s.send(s.blocks[s.rank], to=s.root)
    for source in trees.flat(s.rank, s.size, s.root).children:
        s.recv(s.blocks[source], source)


def linear_scatter(s: Schedule) -> None:
    """The root sends every rank its block."""
    if not s.is_root:
        s.recv(s.blocks[s.rank], source=s.root)
    for to in trees.flat(s.rank, s.size, s.root).children:
        s.send(s.blocks[to], to)


def binomial_gather(s: Schedule) -> None:
    """Each rank collects its subtree's blocks and passes them up in one message."""
    tree = trees.binomial(s.rank, s.size, s.root)
    for child in tree.children:
        s.recv(s.blocks[trees.binomial_span(child, s.size, s.root)], source=child)
    if tree.parent is not None:
        s.send(s.blocks[trees.binomial_span(s.rank, s.size, s.root)], to=tree.parent)


def binomial_scatter(s: Schedule) -> None:
    """Each rank gets its subtree's blocks in one message and passes the children theirs."""
    tree = trees.binomial(s.rank, s.size, s.root)
    if tree.parent is not None:
        s.recv(s.blocks[trees.binomial_span(s.rank, s.size, s.root)], source=tree.parent)
    for child in reversed(tree.children):
        s.send(s.blocks[trees.binomial_span(child, s.size, s.root)], to=child)


def linear_allgather(s: Schedule) -> None:
    """Every rank sends its block to every other, all at once."""
    for step in range(1, s.size):
        s.recv(s.blocks[s.rank - step], source=s.rank - step)
    for step in range(1, s.size):
        s.send(s.blocks[s.rank], to=s.rank + step)


def bruck_allgather(s: Schedule) -> None:
    """Each rank doubles the run of blocks that it holds, from its own upwards: ceil(log p) steps."""
    for held in distances(s.size):
        count = min(held, s.size - held)
        s.send(s.blocks[s.rank : s.rank + count], to=s.rank - held)
        s.recv(s.blocks[s.rank + held : s.rank + held + count], source=s.rank + held)


def linear_alltoall(s: Schedule) -> None:
    """Post every receive, then every send."""
    outgoing = s.input.split(s.size)
    for step in range(1, s.size):
        s.recv(s.blocks[s.rank - step], source=s.rank - step)
    for step in range(1, s.size):
        s.send(outgoing[s.rank + step], to=s.rank + step)


def dissemination_barrier(s: Schedule) -> None:
    """After step k, a rank has heard from the 2^k ranks below it."""
    for distance in distances(s.size):
        s.notify(s.rank + distance)
        s.wait_for(s.rank - distance)


def linear_scan(s: Schedule) -> None:
    """The running total passes along the ranks."""
    if s.rank > 0:
        s.recv_reduce(s.result, source=s.left)
    if s.rank < s.size - 1:
        s.send(s.result, to=s.right)


def linear_exscan(s: Schedule) -> None:
    """Each rank keeps the total that it is sent, and passes it on with its own vector added."""
    total = s.clone(s.input)
    if s.rank > 0:
        s.recv(s.result, source=s.left)
    if s.rank < s.size - 1:
        if s.rank > 0:
            s.reduce(s.result, total)
        s.send(total, to=s.right)


@contextmanager
def power_of_two_ranks(s: Schedule, *, root: int | None = None) -> Iterator[Schedule | None]:
    """Reduce among the largest power of two of ranks, p'. Yields that group, or None to a rank that rests.

    The first 2(p - p') ranks pair up, each reduces half of the vector, and one goes on with all of it: the
    even one, or the root. Without a root, the resting ranks are sent the result afterwards.
    """
    paired = 2 * (s.size - (1 << s.size.bit_length() - 1))
    stays = [root if root == even + 1 else even for even in range(0, paired, 2)]
    members = [*stays, *range(paired, s.size)]
    if s.rank < paired:
        halves, partner = s.result.split(2), s.rank ^ 1
        s.send(halves[partner], to=partner)
        s.recv_reduce(halves[s.rank], source=partner)
        resting = stays[s.rank // 2] ^ 1
        hand_over(s, halves[resting], source=resting, to=resting ^ 1)
    yield s.among(members, 0 if root is None else members.index(root))
    if root is None and s.rank < paired:
        hand_over(s, s.result, source=s.rank & ~1, to=s.rank | 1)


def _halvings(s: Schedule) -> Iterator[tuple[int, Region, Region]]:
    """(partner, our half, their half) at distance 1, 2, 4...: near partners first, which keeps rank order."""
    window = s.result
    for distance in distances(s.size):
        halves, upper = window.split(2), bool(s.rank & distance)
        window = halves[upper]
        yield s.rank ^ distance, window, halves[not upper]


def halving_reduce_scatter(s: Schedule) -> None:
    """On a power of two of ranks: leave each with one finished p-th of the result."""
    for partner, ours, theirs in _halvings(s):
        s.send(theirs, to=partner)
        s.recv_reduce(ours, source=partner)


def doubling_allgather(s: Schedule) -> None:
    """Replay `halving_reduce_scatter` backwards, so that every rank has every piece."""
    for partner, ours, theirs in reversed(list(_halvings(s))):
        s.send(ours, to=partner)
        s.recv(theirs, source=partner)


def doubling_gather(s: Schedule) -> None:
    """Replay `halving_reduce_scatter` backwards, but only towards the root."""
    for partner, ours, theirs in reversed(list(_halvings(s))):
        if (s.rank ^ s.root) & (s.rank ^ partner):
            s.send(ours, to=partner)
            return
        s.recv(theirs, source=partner)


def rabenseifner_allreduce(s: Schedule) -> None:
    """Reduce-scatter by recursive halving, then allgather: 2 log p steps, under 2n bytes a rank."""
    with power_of_two_ranks(s) as group:
        if group:
            halving_reduce_scatter(group)
            doubling_allgather(group)


def rabenseifner_reduce(s: Schedule) -> None:
    """Reduce-scatter by recursive halving, then a binomial gather: 2 log p steps, under 2n bytes a rank."""
    with power_of_two_ranks(s, root=s.root) as group:
        if group:
            halving_reduce_scatter(group)
            doubling_gather(group)
