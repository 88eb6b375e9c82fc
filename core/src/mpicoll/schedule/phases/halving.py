"""Recursive halving and doubling, among p', the largest power of two of ranks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..builder import Schedule
from ..regions import Region
from .basics import distances, hand_over


def _paired(size: int) -> int:
    """2(p - p'): so many ranks pair up, to leave a power of two."""
    return 2 * (size - (1 << size.bit_length() - 1))


def fold_pairs(s: Schedule, vector: Region) -> list[int]:
    """In each of the first p - p' pairs, the even rank folds in the odd one's vector. Returns the p' left."""
    paired = _paired(s.size)
    if s.rank < paired and s.rank % 2:
        s.send(vector, to=s.left)
    elif s.rank < paired:
        s.recv_reduce(vector, source=s.right)
    return [*range(0, paired, 2), *range(paired, s.size)]


def unfold_pairs(s: Schedule, region: Region) -> None:
    """In each pair of `fold_pairs`, the even rank sends the odd one a region."""
    if s.rank < _paired(s.size):
        hand_over(s, region, source=s.rank & ~1, to=s.rank | 1)


@contextmanager
def power_of_two_shares(s: Schedule) -> Iterator[tuple[Schedule | None, Callable[[int, int], Region]]]:
    """Reduce-scatter among p' ranks, some acting also for a rank that rests and gets its block afterwards.

    Yields that group (None to a resting rank) and `shares(member, width)`: the blocks owed to the aligned run
    of `width` members that holds `member`.
    """
    members = fold_pairs(s, s.blocks._whole)
    starts = [*members, s.size]

    def shares(member: int, width: int) -> Region:
        first = member - member % width
        return s.blocks[starts[first] : starts[first + width]]

    yield s.among(members), shares
    unfold_pairs(s, s.blocks[s.rank | 1])


@contextmanager
def power_of_two_ranks(s: Schedule, *, root: int | None = None) -> Iterator[Schedule | None]:
    """Reduce among the largest power of two of ranks, p'. Yields that group, or None to a rank that rests.

    The first 2(p - p') ranks pair up, each reduces half of the vector, and one goes on with all of it: the
    even one, or the root. Without a root, the resting ranks are sent the result afterwards.
    """
    paired = _paired(s.size)
    stays = [root if root == even + 1 else even for even in range(0, paired, 2)]
    members = [*stays, *range(paired, s.size)]
    if s.rank < paired:
        halves, partner = s.result.split(2), s.rank ^ 1
        s.send(halves[partner], to=partner)
        s.recv_reduce(halves[s.rank], source=partner)
        resting = stays[s.rank // 2] ^ 1
        hand_over(s, halves[resting], source=resting, to=resting ^ 1)
    yield s.among(members, 0 if root is None else members.index(root))
    if root is None:
        unfold_pairs(s, s.result)


def _halvings(s: Schedule) -> Iterator[tuple[int, Region, Region]]:
    """(partner, our half, their half) at distance 1, 2, 4...: near partners first, which keeps rank order."""
    window = s.result
    for distance in distances(s.size):
        halves, upper = window.split(2), bool(s.rank & distance)
        window = halves[upper]
        yield s.rank ^ distance, window, halves[not upper]


def _halving_reduce_scatter(s: Schedule) -> None:
    """On a power of two of ranks: leave each with one finished p-th of the result."""
    for partner, ours, theirs in _halvings(s):
        s.send(theirs, to=partner)
        s.recv_reduce(ours, source=partner)


def _doubling_allgather(s: Schedule) -> None:
    """Replay `_halving_reduce_scatter` backwards, so that every rank has every piece."""
    for partner, ours, theirs in reversed(list(_halvings(s))):
        s.send(ours, to=partner)
        s.recv(theirs, source=partner)


def _doubling_gather(s: Schedule) -> None:
    """Replay `_halving_reduce_scatter` backwards, but only towards the root."""
    for partner, ours, theirs in reversed(list(_halvings(s))):
        if (s.rank ^ s.root) & (s.rank ^ partner):
            s.send(ours, to=partner)
            return
        s.recv(theirs, source=partner)


def rabenseifner_allreduce(s: Schedule) -> None:
    """Reduce-scatter by recursive halving, then allgather: 2 log p steps, and under 2n bytes if p = p'."""
    with power_of_two_ranks(s) as group:
        if group:
            _halving_reduce_scatter(group)
            _doubling_allgather(group)


def rabenseifner_reduce(s: Schedule) -> None:
    """Reduce-scatter by recursive halving, then a gather: 2 log p steps, and under 2n bytes if p = p'."""
    with power_of_two_ranks(s, root=s.root) as group:
        if group:
            _halving_reduce_scatter(group)
            _doubling_gather(group)
