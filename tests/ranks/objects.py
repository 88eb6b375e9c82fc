"""The lower-case calls, against mpi4py's own."""

import json
import pickle

import numpy as np
from mpi4py import MPI
from runner import main, on

import mpicoll

BIG = 40_000  # items: past mpi4py's threshold for out-of-band buffers


def samples(rank):
    large = np.arange(BIG) + rank
    frozen = large.copy()
    frozen.flags.writeable = False
    return [
        None,
        rank,
        "x" * 230 + "y" * rank * 9,
        bytes(rank * 300_000),
        large,
        frozen,
        large.reshape(200, -1).T,
        large[::2],
        {"a": large, "b": [large * 2, "z" * 500]},
        large if rank == 1 else 0,
    ]


def describe(item):
    if isinstance(item, np.ndarray):
        flags = item.flags
        return item.dtype, item.shape, item.tobytes(), flags.writeable, flags.f_contiguous, flags.aligned
    if isinstance(item, list | dict):
        return type(item), [describe(part) for part in (item.values() if isinstance(item, dict) else item)]
    return type(item), item


def assert_as_stock(comm, name, make, *args):
    with mpicoll.trace(comm) as calls:
        ours = getattr(comm, name)(make(), *args)
    assert calls, f"{name} did not go through the table"
    assert describe(ours) == describe(getattr(MPI.Comm.f2py(comm.py2f()), name)(make(), *args)), (name, ours)


@on(1, 2)
def objects_arrive_as_with_mpi4py(comm):
    root = comm.size - 1
    for number, item in enumerate(samples(comm.rank)):
        each = [samples(comm.rank + peer)[number] for peer in range(comm.size)]
        for name, argument, *rest in [
            ("bcast", item, root),
            ("gather", item, root),
            ("allgather", item),
            ("scatter", each, root),
            ("alltoall", each),
        ]:
            assert_as_stock(comm, name, lambda argument=argument: argument, *rest)
    assert comm.scatter(None) is None
    assert comm.alltoall(iter(range(comm.size))) == [comm.rank] * comm.size


@on(5)
def bodies_of_some_ranks_only(comm):
    def item(rank):
        return samples(rank)[-1 if rank % 2 else -2]

    assert describe(comm.allgather(item(comm.rank))) == describe([item(rank) for rank in range(5)])
    assert describe(comm.alltoall([item(comm.rank)] * 5)) == describe([item(rank) for rank in range(5)])
    assert describe(comm.scatter(map(item, range(5)), root=3)) == describe(item(comm.rank))


def bracketed(ranks):
    if len(ranks) == 1:
        return str(ranks[0])
    half = 1 << (len(ranks) - 1).bit_length() - 1
    return f"({bracketed(ranks[:half])} {bracketed(ranks[half:])})"


@on(1, 2, 5)
def reductions_bracket_as_mpi4py_does(comm):
    for padding in ("", "." * 1000):

        def op(left, right):
            return f"({left.rstrip('.')} {right.rstrip('.')})"

        def make(padding=padding):
            return f"{comm.rank}{padding}"

        for name, *rest in [("allreduce",), ("scan",), ("exscan",), ("reduce", 0), ("reduce", comm.size - 1)]:
            assert_as_stock(comm, name, make, op, *rest)
        assert comm.allreduce(make(), op).rstrip(".") == bracketed(range(comm.size))
    assert comm.allreduce((comm.rank % 2, comm.rank), MPI.MAXLOC) == ((1, 1) if comm.size > 1 else (0, 0))


@on(1, 3)
def inputs_are_neither_changed_nor_aliased(comm):
    def add_in_place(left, right):
        left += right
        return left

    for count in (2, BIG):
        mine = np.ones(count)
        results = [
            comm.bcast(mine),
            *comm.allgather(mine),
            *(comm.gather(mine) or ()),
            *comm.alltoall([mine] * comm.size),
        ]
        results += [
            comm.scatter([mine] * comm.size),
            comm.allreduce(mine, add_in_place),
            comm.scan(mine, add_in_place),
        ]
        assert (mine == 1).all() and results[-2][0] == comm.size and results[-1][0] == comm.rank + 1
        assert not any(np.shares_memory(a, b) for i, a in enumerate(results) for b in (mine, *results[:i]))


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@on(3)
def a_gather_that_cannot_be_unpickled_leaves_nobody_waiting(comm):
    for faulty in (0, 1):
        item = Unloadable() if comm.rank == faulty else np.arange(BIG)
        try:
            assert comm.gather(item) is None
        except ValueError:
            assert comm.rank == 0
        assert describe(comm.gather(np.full(BIG, comm.rank), 0) or ()) == describe(
            () if comm.rank else [np.full(BIG, rank) for rank in range(3)]
        )


@on(3)
def an_operator_of_chance_gives_all_ranks_one_answer(comm):
    assert len(set(comm.allgather(comm.allreduce(0, lambda left, right: np.random.random())))) == 1


@on(2)
def the_settings_of_mpi_pickle_hold(comm):
    protocols = []

    def dumps(item, protocol):
        protocols.append(protocol)
        return pickle.dumps(item, protocol)

    MPI.pickle.__init__(lambda item: json.dumps(item).encode(), lambda data: json.loads(bytes(data)))
    assert comm.allgather((comm.rank, "x" * 500)) == [[0, "x" * 500], [1, "x" * 500]]
    assert comm.gather((1, 2)) == (None if comm.rank else [[1, 2]] * 2)
    MPI.pickle.__init__(lambda item: pickle.dumps(item + 1), pickle.loads)
    assert comm.bcast(1) == 2 and comm.gather(1) == (None if comm.rank else [2, 2])
    comm.Split().Free()  # our own exchanges do not use it
    MPI.pickle.__init__(dumps, pickle.loads, 3)
    assert comm.allreduce(np.ones(BIG))[-1] == 2 and set(protocols) == {3}
    MPI.pickle.__init__()


@on(3)
def objects_between_groups(comm):
    local = comm.Split(comm.rank > 0)
    inter = local.Create_intercomm(0, comm, int(comm.rank == 0))
    for item in (f"<{comm.rank}>", np.arange(BIG) + comm.rank):
        each = [item] * inter.remote_size
        for root in ([MPI.ROOT, 0, 0][comm.rank], [1, MPI.PROC_NULL, MPI.ROOT][comm.rank]):
            for name, argument, *rest in [
                ("bcast", item),
                ("gather", item),
                ("scatter", each),
                ("reduce", item, MPI.SUM),
            ]:
                assert_as_stock(inter, name, lambda argument=argument: argument, *rest, root)
        for name, argument in [("allgather", item), ("alltoall", each), ("allreduce", item)]:
            assert_as_stock(inter, name, lambda argument=argument: argument)
    inter.Free()
    local.Free()


main()
