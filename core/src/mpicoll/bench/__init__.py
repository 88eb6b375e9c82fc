"""Measuring collectives: ours beside the library's, in one job, with the results checked.

This much needs no MPI. Ranks use ``mpicoll.bench.measure`` and ``mpicoll.bench.workloads``.
"""

from .plan import COLLECTIVES, Cell, Plan, format_size, parse_sizes
from .report import Report, Result

__all__ = ["COLLECTIVES", "Cell", "Plan", "Report", "Result", "format_size", "parse_sizes"]
