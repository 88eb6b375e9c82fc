"""The fixed decision's table for one host: for p ranks, the algorithm from each message size up."""

from __future__ import annotations

from typing import NamedTuple

KIB, MIB = 1 << 10, 1 << 20


class Band(NamedTuple):
    start: int  # as `Call.nbytes`
    name: str
    options: dict[str, int]


def _from(start: int, name: str, **options: int) -> Band:
    return Band(start, name, options)


def bands(collective: str, p: int) -> list[Band]:
    power_of_two = p.bit_count() == 1
    match collective:
        case "allgather" | "allgatherv":
            return [_from(0, "bruck"), _from(8 * KIB * p, "ring")]
        case "allreduce":
            return [
                _from(0, "recursive_doubling"),
                _from(16 * KIB, "rabenseifner" if power_of_two else "traff"),
                _from(128 * KIB * p, "segmented_ring"),
            ]
        case "alltoall":
            return [_from(0, "linear")]
        case "alltoallv":
            return [_from(0, "basic_linear")]
        case "barrier":
            return [_from(0, "bruck")]
        case "reduce_scatter" | "reduce_scatter_block":
            return [_from(0, "traff")]
        case "scan" | "exscan":
            return [_from(0, "recursive_doubling")]
    return [_from(0, "binomial")]
