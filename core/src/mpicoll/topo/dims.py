"""Balanced dimensions for a grid."""

import operator
from collections.abc import Sequence
from math import isqrt, prod
from numbers import Integral
from typing import cast

from mpi4py import MPI

from .arguments import integer, integers
from .errors import TopologyError


def dims_create(nnodes: int, dims: int | Sequence[int]) -> list[int]:
    """As `MPI.Compute_dims`: fill the zeros of `dims` (or that many dimensions) to make a grid of `nnodes`.

    The new lengths descend, and the longest is as close to the shortest as can be.
    """
    [nnodes] = integers([integer(nnodes)])
    if nnodes < 1:
        raise TopologyError(MPI.ERR_ARG, f"a grid needs at least one node, not {nnodes}")
    if isinstance(dims, Integral):
        if operator.index(dims) < 0:
            raise TopologyError(MPI.ERR_DIMS, f"a grid cannot have {dims} dimensions")
        dims = [0] * operator.index(dims)
    given = integers(cast(Sequence[int], dims))
    rest, remainder = divmod(nnodes, prod(length for length in given if length))
    if min(given, default=0) < 0 or remainder or (rest > 1 and 0 not in given):
        raise TopologyError(MPI.ERR_DIMS, f"no grid of {nnodes} nodes has the dimensions {given}")
    lengths = iter(_closest_factors(rest, given.count(0)))
    return [length or next(lengths) for length in given]


def _closest_factors(number: int, count: int) -> list[int]:
    """Search the factorisations in lexicographic order, so that the first of the closest wins."""
    small = [d for d in range(1, isqrt(number) + 1) if number % d == 0]
    divisors = sorted({*small, *(number // d for d in small)})
    best: list[int] = []

    def extend(chosen: list[int], rest: int, candidates: list[int]) -> None:
        nonlocal best
        left = count - len(chosen)
        if rest == 1:
            factors = chosen + [1] * left
            if not best or factors[0] - factors[-1] < best[0] - best[-1]:
                best = factors
            return
        # The shortest of the factors to come is at most their geometric mean.
        if best and chosen[0] - int(rest ** (1 / left) + 1e-6) >= best[0] - best[-1]:
            return
        candidates = [d for d in candidates if rest % d == 0]
        for position, factor in enumerate(candidates):
            if factor ** min(left, 32) >= rest:
                extend([*chosen, factor], rest // factor, candidates[: position + 1])

    extend([], number, divisors)
    return best
