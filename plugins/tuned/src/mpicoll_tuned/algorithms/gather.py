"""Gather."""

from mpicoll.schedule import Schedule, algorithm, phases, trees


@algorithm("gather")
def basic_linear(s: Schedule) -> None:
    """Every rank sends its block straight to the root: p-1 messages, n bytes."""
    phases.linear_gather(s)


@algorithm("gather")
def binomial(s: Schedule) -> None:
    """Each rank passes its subtree's blocks up in one message: log p steps, n bytes."""
    phases.binomial_gather(s)


@algorithm("gather")
def linear_sync(s: Schedule, *, segment: int = 1024) -> None:
    """The root calls on a rank once the last one's first segment is in, so is never flooded: 2(p-1) steps."""
    if not s.is_root:
        s.wait_for(s.root)
        s.send(s.input, to=s.root, first=segment)
    for source in trees.flat(s.rank, s.size, s.root).children:
        s.notify(source)
        s.recv(s.blocks[source], source, first=segment)
        if not segment:
            s.wait()
