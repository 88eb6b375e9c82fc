"""Scan."""

from mpicoll.schedule import Schedule, algorithm, phases


@algorithm("scan", serial=True)
def linear(s: Schedule, *, segment: int = 0) -> None:
    """The running total passes along the ranks: p-1 steps of n bytes, which segments overlap."""
    with s.pipeline(segment):
        phases.linear_scan(s)


@algorithm("scan")
def recursive_doubling(s: Schedule) -> None:
    """Swap group totals at distance 1, 2, 4..., and add those from below: log p steps of n bytes."""
    phases.doubling_scan(s, inclusive=True)
