"""Run on ranks: han's collectives against NumPy, with the ranks in order and then dealt round the hosts."""

import sys
import time
from contextlib import contextmanager
from functools import reduce
from importlib.util import find_spec

import mpi4py
import numpy as np

mpi4py.rc.thread_level = "single" if "single" in sys.argv else "multiple"

from mpi4py import MPI  # noqa: E402

import mpicoll  # noqa: E402

GUARD = -7
COUNTS = 0, 1, 701  # with segments of 1 KiB, more than the window holds
EVERY_OTHER = MPI.INT64_T.Create_resized(0, 16).Commit()
MATRIX = MPI.INT64_T.Create_indexed([2, 2], [1, 4]).Create_resized(0, 48).Commit()  # holes, and a late start
CELLS = [1, 2, 4, 5]


def multiply(left, right, datatype):
    assert datatype.size == 32
    a, b = (np.frombuffer(each, np.int64).reshape(-1, 6) for each in (left, right))
    b[:, CELLS] = (a[:, CELLS].reshape(-1, 2, 2) @ b[:, CELLS].reshape(-1, 2, 2)).reshape(-1, 4)


PRODUCT = MPI.Op.Create(multiply, commute=False)


def call(comm, name, *args, by_han=True):
    with mpicoll.trace(comm) as calls:
        getattr(comm, name)(*args)
    assert [each.served_by == "han" for each in calls] == [by_han], calls


def values(rank, count):
    return np.arange(count, dtype=np.int64) + 100_000 * (rank + 1)


def blank(count):
    return np.full(count, GUARD, np.int64)


@contextmanager
def buffer(data, expected=None):
    """Odd ranks use a strided datatype. Afterwards the buffer must hold `expected`, guards and all."""
    stride = 1 + MPI.COMM_WORLD.rank % 2

    def laid_out(numbers):
        memory = blank(stride * len(numbers) + 2)
        memory[1:-1:stride] = numbers
        return memory

    memory = laid_out(data)
    memory.flags.writeable = expected is not None
    yield memory[1:-1], EVERY_OTHER if stride > 1 else MPI.INT64_T
    np.testing.assert_array_equal(memory, laid_out(data if expected is None else expected))


def check_moving(comm, count):
    own, whole = values(comm.rank, count), np.concatenate([values(rank, count) for rank in range(comm.size)])
    own_in_place = np.where(whole // 100_000 == comm.rank + 1, whole, GUARD)
    with buffer(own) as data, buffer(blank(len(whole)), whole) as room:
        call(comm, "Allgather", data, room)
    with buffer(own_in_place, whole) as room:
        call(comm, "Allgather", MPI.IN_PLACE, room)
    for root in range(comm.size):
        if root != comm.rank:
            with buffer(blank(count), values(root, count)) as room:
                call(comm, "Bcast", room, root)
            for _ in range(2):
                with buffer(own) as data, buffer(blank(count), own) as room:
                    call(comm, "Gather", data, None, root)
                    call(comm, "Scatter", None, room, root)
            continue
        with buffer(own) as data, buffer(blank(len(whole)), whole) as room:
            call(comm, "Bcast", data, root)
            call(comm, "Gather", data, room, root)
        with buffer(whole) as data, buffer(blank(count), own) as room, buffer(own_in_place, whole) as both:
            call(comm, "Scatter", data, room, root)
            call(comm, "Gather", MPI.IN_PLACE, both, root)
            call(comm, "Scatter", data, MPI.IN_PLACE, root)


def check_reduction(comm, vector_of, fold, op, spec=lambda array: array, by_han=True):
    own, expected = vector_of(comm.rank), reduce(fold, map(vector_of, range(comm.size)))
    for in_place in False, True:
        result = own.copy() if in_place else np.zeros_like(own)
        call(comm, "Allreduce", MPI.IN_PLACE if in_place else spec(own), spec(result), op, by_han=by_han)
        np.testing.assert_array_equal(result, expected)
        for root in range(in_place, comm.size, 1 + in_place):
            if root != comm.rank:
                call(comm, "Reduce", spec(own), None, op, root, by_han=by_han)
                continue
            result = own.copy() if in_place else np.zeros_like(own)
            call(
                comm, "Reduce", MPI.IN_PLACE if in_place else spec(own), spec(result), op, root, by_han=by_han
            )
            np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(own, vector_of(comm.rank))


def matrices(rank):
    return np.array([[0, rank + 1, at, 0, 0, 1] for at in range(1, 100)], np.int64)


def matrix_product(a, b):
    b = b.copy()
    multiply(a, b, MATRIX)
    return b


def located(rank):
    pairs = np.zeros(3, np.dtype([("value", "f8"), ("index", "i4")], align=True))
    pairs["value"], pairs["index"] = [rank, -rank, rank * 3 % 7], rank
    return pairs


def check_reductions(comm, in_order):
    for count in COUNTS:
        check_reduction(comm, lambda rank, count=count: values(rank, count), np.add, MPI.SUM)
    check_reduction(comm, lambda rank: np.full(600, 16384, np.int16), np.add, MPI.SUM)
    check_reduction(comm, lambda rank: np.arange(5, dtype=np.float16) + rank, np.add, MPI.SUM)
    check_reduction(comm, lambda rank: np.array([rank, np.nan if rank == 1 else 0.0]), np.maximum, MPI.MAX)
    if find_spec("ml_dtypes"):
        bfloat16 = __import__("ml_dtypes").bfloat16
        check_reduction(comm, lambda rank: (np.arange(5) + rank).astype(bfloat16), np.add, MPI.SUM)
    check_reduction(comm, matrices, matrix_product, PRODUCT, lambda a: [a, len(a), MATRIX], by_han=in_order)
    check_reduction(
        comm,
        located,
        lambda a, b: np.where(b["value"] > a["value"], b, a),
        MPI.MAXLOC,
        lambda array: [MPI.buffer.fromaddress(array.ctypes.data, array.nbytes), 3, MPI.DOUBLE_INT],
    )
    total = np.random.default_rng(comm.rank).normal(size=2000).astype(np.float32) * 10**comm.rank
    call(comm, "Allreduce", MPI.IN_PLACE, total)
    assert len(set(MPI.Intracomm(comm).allgather(total.tobytes()))) == 1


def check_barrier(comm):
    """Nobody leaves before the last has come: the clock is the machine's, so the same on all hosts."""
    for late in 0, comm.size - 1:
        time.sleep(0.05 * (comm.rank == late))
        came = time.monotonic()
        call(comm, "Barrier")
        times = MPI.Intracomm(comm).allgather((came, time.monotonic()))
        assert max(came for came, _ in times) <= min(left for _, left in times)


world = MPI.COMM_WORLD
host_of = mpicoll.hosts(world)
dealt = world.Split(0, key=host_of[: world.rank].count(host_of[world.rank]) * world.size - world.rank)
assert mpicoll.hosts(dealt) != sorted(mpicoll.hosts(dealt))
for comm in world, dealt:
    for count in COUNTS:
        check_moving(comm, count)
    check_reductions(comm, in_order=comm is world)
    check_barrier(comm)
    assert comm.allgather(bytes(3000 * comm.rank)) == [bytes(3000 * rank) for rank in range(comm.size)]
if world.rank == 0:
    print("all right on hosts", host_of)
