"""Exclusive scan."""

from mpicoll.schedule import Schedule, algorithm, phases


@algorithm("exscan", serial=True)
def linear(s: Schedule, *, segment: int = 0) -> None:
    """Keep the total that arrives, and pass it on with our vector added: p-1 steps of n bytes."""
    with s.pipeline(segment):
        phases.linear_exscan(s)


@algorithm("exscan")
def recursive_doubling(s: Schedule) -> None:
    """Swap group totals at distance 1, 2, 4..., and keep those from below: log p steps of n bytes."""
    phases.doubling_scan(s, inclusive=False)
