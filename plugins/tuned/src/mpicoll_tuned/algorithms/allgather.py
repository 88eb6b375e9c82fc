"""Allgather. No algorithm needs equal blocks, so allgatherv shares them."""

from mpicoll.schedule import EVEN_SIZE, POWER_OF_TWO, TWO_RANKS, Schedule, algorithm, phases, trees


@algorithm("allgather")
def linear(s: Schedule) -> None:
    """Rank 0 collects every block, then sends everyone the whole: 2(p-1) messages, pn bytes."""
    phases.linear_gather(s)
    phases.tree_bcast(s, trees.flat(s.rank, s.size))


@algorithm("allgather")
def bruck(s: Schedule, *, radix: int = 2) -> None:
    """Each step multiplies the run of blocks that a rank holds by the radix: log p steps, n bytes."""
    phases.bruck_allgather(s, radix)


@algorithm("allgather", needs=POWER_OF_TWO)
def recursive_doubling(s: Schedule) -> None:
    """Swap all that is held with the rank at distance 1, 2, 4...: log p steps, n bytes."""
    for distance in phases.distances(s.size):
        runs, partner = s.result.split(s.size // distance), s.rank ^ distance
        s.send(runs[s.rank // distance], to=partner)
        s.recv(runs[partner // distance], source=partner)


@algorithm("allgather")
def ring(s: Schedule, *, segment: int = 0) -> None:
    """Pass each block round the ring: p-1 steps, n bytes, and only neighbours talk."""
    with s.pipeline(segment):
        phases.ring_allgather(s)


@algorithm("allgather", needs=EVEN_SIZE)
def neighbor(s: Schedule) -> None:
    """Pair up, then swap the latest pair of blocks with either neighbour in turn: p/2 steps, n bytes."""
    s.send(s.blocks[s.rank], to=s.rank ^ 1)
    s.recv(s.blocks[s.rank ^ 1], source=s.rank ^ 1)
    pairs = s.result.split(s.size // 2)
    latest = home = s.rank // 2
    for step in range(1, s.size // 2):
        side = -1 if (s.rank + step) % 2 else 1
        s.send(pairs[latest], to=s.rank + side)
        latest = home + side * ((step + 1) // 2)
        s.recv(pairs[latest], source=s.rank + side)


@algorithm("allgather", needs=TWO_RANKS)
def two_proc(s: Schedule, *, segment: int = 0) -> None:
    """Swap blocks: one step, n/2 bytes."""
    with s.pipeline(segment):
        s.send(s.blocks[s.rank], to=s.right)
        s.recv(s.blocks[s.left], source=s.left)
    s.wait()  # our own block is copied afterwards, so that the other rank does not wait for that


@algorithm("allgather")
def sparbit(s: Schedule) -> None:
    """The distance halves as the data doubles, so most bytes go to near ranks: log p steps, n bytes."""
    for distance in reversed(phases.distances(s.size)):
        held = range(0, s.size - distance, 2 * distance)  # counted downwards from this rank
        for offset in held:
            s.send(s.blocks[s.rank - offset], to=s.rank + distance)
        for offset in held:
            s.recv(s.blocks[s.rank - distance - offset], source=s.rank - distance)


@algorithm("allgather", name="direct-messaging")
def direct_messaging(s: Schedule) -> None:
    """Send the block straight to every rank: one step of p-1 messages, n bytes."""
    phases.linear_allgather(s)
