"""Spreading pure Python work over the cores."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

# Programs are millions of small objects without cycles: looking for cycles at the usual pace is slow.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 5_000_000


def in_parallel(function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
    """The results of calling a function with each of these arguments, in order, from other processes."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pool = ProcessPoolExecutor(
        min(len(calls), cores), initializer=gc.set_threshold, initargs=(_ALLOCATIONS_BETWEEN_COLLECTIONS,)
    )
    try:
        yield from pool.map(function, *zip(*calls))
    finally:
        pool.shutdown(cancel_futures=True)
