"""Reduction operators, each with data that suits it and the NumPy function that it must equal."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from random import Random
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from .buffers import Array, Item, derived, plain

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
FLOATS = ["f4", "f8"]
COMPLEX = ["c8", "c16"]
PAIRS = {"DOUBLE_INT": "f8", "FLOAT_INT": "f4", "LONG_INT": "l", "SHORT_INT": "i2", "TWOINT": "i4"}

Draw = Callable[[np.random.Generator, int, np.dtype[Any]], Array]


class Operator(NamedTuple):
    name: str
    op: MPI.Op
    dtype: np.dtype[Any]
    item: Item
    combine: Callable[[Array, Array], Array]
    draw: Draw
    rounds: bool = False  # whether the bracketing shows in the result


def _any_bits(random: np.random.Generator, n: int, dtype: np.dtype[Any]) -> Array:
    return np.frombuffer(random.bytes(n * dtype.itemsize), dtype)


def _summands(random: np.random.Generator, n: int, dtype: np.dtype[Any]) -> Array:
    """Integers overflow. Floats are whole numbers, so that every order gives the same sum."""
    if dtype.kind in "iu":
        return _any_bits(random, n, dtype)
    real, imaginary = random.integers(-(1 << 15), 1 << 15, (2, n))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real, dtype)


def _factors(random: np.random.Generator, n: int, dtype: np.dtype[Any]) -> Array:
    if dtype.kind in "iu":
        return np.asarray(_any_bits(random, n, dtype) | 1, dtype)
    return random.choice(np.array([1, -1, 2, -2, 0.5, *[1j, 1 + 1j] * (dtype.kind == "c")], dtype), n)


def _contenders(random: np.random.Generator, n: int, dtype: np.dtype[Any]) -> Array:
    values = _summands(random, n, dtype)
    return np.where(random.random(n) < 0.02, dtype.type("nan"), values) if dtype.kind == "f" else values


def _truths(random: np.random.Generator, n: int, dtype: np.dtype[Any]) -> Array:
    """Mostly false in some positions and mostly true in others, so that both results occur."""
    return (random.random(n) < np.resize([0.1, 0.9, 0.5], n)).astype(dtype)


def _fractions(random: np.random.Generator, n: int, dtype: np.dtype[Any]) -> Array:
    return random.random(n).astype(dtype)


def _pairs(random: np.random.Generator, n: int, dtype: np.dtype[Any]) -> Array:
    pairs = np.zeros(n, dtype)
    pairs["value"], pairs["index"] = random.integers(-2, 3, n), random.integers(0, 1 << 30, n)
    return pairs


def _located(better: np.ufunc) -> Callable[[Array, Array], Array]:
    def combine(a: Array, b: Array) -> Array:
        tie = (a["value"] == b["value"]) & (a["index"] < b["index"])
        return np.where(better(a["value"], b["value"]) | tie, a, b)

    return combine


def _compose(first: Array, second: Array) -> Array:
    """Pairs (m, c) as the maps x -> m x + c, with m made odd: associative, and far from commutative."""
    first, second = first.view("u4"), second.view("u4")
    composed = np.empty_like(first)
    composed[::2] = first[::2] * second[::2]
    composed[1::2] = first[1::2] * (second[::2] | 1) + second[1::2]
    return composed


def _odd(random: np.random.Generator, n: int, dtype: np.dtype[Any]) -> Array:
    return np.asarray(_any_bits(random, n, dtype).view("u4") | 1).view(dtype)


@cache
def _user_defined(name: str, layout: str) -> Operator:
    dtype = np.dtype("u8" if layout == "plain" else "u4")
    item = plain(dtype) if layout == "plain" else derived(dtype, layout, 2)
    stride = item.extent // len(item.offsets)

    def combine(a: Array, b: Array) -> Array:
        return np.asarray(a + b + 2 * a * b if name == "commutative" else _compose(a, b).view(dtype))

    def apply(source: Any, target: Any, datatype: MPI.Datatype) -> None:
        left, right = (np.frombuffer(each, dtype)[::stride] for each in (source, target))
        right[:] = combine(np.ascontiguousarray(left), np.ascontiguousarray(right))

    op = MPI.Op.Create(apply, commute=name == "commutative")
    return Operator(f"a {name} user operator", op, dtype, item, combine, _odd)


_PREDEFINED: dict[str, tuple[np.ufunc, Draw, list[str]]] = {
    "SUM": (np.add, _summands, [*INTEGERS, *FLOATS * 3, *COMPLEX]),
    "PROD": (np.multiply, _factors, [*INTEGERS, *FLOATS, *COMPLEX]),
    "MAX": (np.maximum, _contenders, [*INTEGERS, *FLOATS * 2]),
    "MIN": (np.minimum, _contenders, [*INTEGERS, *FLOATS * 2]),
    "LAND": (np.logical_and, _truths, [*INTEGERS, "?", "?"]),
    "LOR": (np.logical_or, _truths, [*INTEGERS, "?", "?"]),
    "LXOR": (np.logical_xor, _truths, [*INTEGERS, "?", "?"]),
    "BAND": (np.bitwise_and, _any_bits, INTEGERS),
    "BOR": (np.bitwise_or, _any_bits, INTEGERS),
    "BXOR": (np.bitwise_xor, _any_bits, INTEGERS),
}


def random_operator(random: Random, everyday: bool) -> Operator:
    """`everyday` gives the sum of float64, which any reducing component can be expected to take."""
    family = random.choices(["SUM", "predefined", "rounding", "pair", "user"], [3, 5, 2, 1, 4])[0]
    if everyday or family == "rounding":
        dtype = np.dtype("f8" if everyday else random.choice(FLOATS))
        return Operator("SUM", MPI.SUM, dtype, plain(dtype), np.add, _fractions, rounds=True)
    if family == "user":
        name = random.choice(["commutative", *["non-commutative"] * 3])
        return _user_defined(name, random.choice(["plain", "contiguous", "strided"]))
    if family == "pair":
        name, pair = random.choice(["MAXLOC", "MINLOC"]), random.choice(list(PAIRS))
        dtype = np.dtype([("value", PAIRS[pair]), ("index", "i4")], align=True)
        combine = _located(np.greater if name == "MAXLOC" else np.less)
        return Operator(name, getattr(MPI, name), dtype, Item(pair, getattr(MPI, pair)), combine, _pairs)
    name = family if family == "SUM" else random.choice(list(_PREDEFINED))
    function, draw, codes = _PREDEFINED[name]
    dtype = np.dtype(random.choice(codes))
    return Operator(name, getattr(MPI, name), dtype, plain(dtype), function, draw)
