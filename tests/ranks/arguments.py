"""Every way of spelling a call, and the errors of the wrong ways."""

import array
import ctypes
import inspect

import numpy as np
from mpi4py import MPI
from runner import main, on, raises

import mpicoll


class Tensor:
    """Has DLPack and nothing else."""

    def __init__(self, data):
        self.__dlpack__, self.__dlpack_device__ = data.__dlpack__, data.__dlpack_device__


class InterruptedOnce(Tensor):
    def __init__(self, data):
        def interrupt():
            self.__dlpack_device__ = data.__dlpack_device__
            raise KeyboardInterrupt

        self.__dlpack__, self.__dlpack_device__ = data.__dlpack__, interrupt


class DeviceArray:
    """Claims to be device memory."""

    def __init__(self, data):
        self.__cuda_array_interface__ = data.__array_interface__ | {"version": 3}


def read_only(data):
    view = data.view()
    view.flags.writeable = False
    return view


FORMS = [
    lambda a: a,
    lambda a: a.reshape(2, -1).T,
    memoryview,
    Tensor,
    lambda a: (ctypes.c_double * 4).from_buffer(a),
    lambda a: [a.view("f8,f8"), MPI.DOUBLE],
    lambda a: [a, MPI.DOUBLE],
    lambda a: (a, "d"),
    lambda a: [a, None],
    lambda a: [a.view("u1"), MPI.DOUBLE],
    lambda a: [MPI.buffer(a), "f8"],
    lambda a: [a.base, (4, 1)],
    lambda a: [a.base, [4, 1], MPI.DOUBLE],
    lambda a: [a.base, np.int32(4), 1, "d"],
    lambda a: [a, 4],
    lambda a: [a, 4, MPI.DOUBLE],
]


@on(3)
def ranks_may_spell_their_buffers_differently(comm):
    for turn in range(len(FORMS)):
        send, recv = (FORMS[(turn * step + comm.rank) % len(FORMS)] for step in (1, 3))
        mine, total = (np.arange(6.0) + comm.rank)[1:5], np.full(6, -1.0)[1:5]
        comm.Allreduce(send(mine), recv(total))
        assert total.base.tolist() == [-1, 6, 9, 12, 15, -1]


@on(3)
def in_place_may_stand_in_a_list(comm):
    spaced = MPI.DOUBLE.Create_resized(0, 16).Commit()  # read in Python
    for spec in ([MPI.IN_PLACE, 0, MPI.DOUBLE], (MPI.IN_PLACE, 1, MPI.DOUBLE), [MPI.IN_PLACE, MPI.DOUBLE]):
        for step, datatype in (1, MPI.DOUBLE), (2, spaced):
            x = np.full(3 * step, comm.rank + 1.0)
            comm.Allgather(spec, [x, datatype])
            comm.Iallreduce(spec, [x, datatype]).Wait()
            comm.Scatter([x, datatype], spec if comm.rank == 0 else x[:1])
            assert x[::step].tolist() == [3 * comm.rank + 3, 6, 9]
    spaced.Free()


@on(3)
def numpy_scalars_are_buffers(comm):
    for kind in (np.float64, np.float32, np.int64, np.uint8, np.complex128):
        comm.Allreduce(kind(comm.rank + 1), total := np.zeros(1, kind))
        comm.Gatherv(kind(comm.rank), [each := np.zeros(3, kind), (1, 1)], comm.size - 1)
        assert total[0] == 6 and (comm.rank < 2 or each.tolist() == [0, 1, 2])


@on(3)
def a_buffer_of_pairs_may_end_before_its_last_padding(comm):
    for method in (comm.Allreduce, lambda *args: comm.Iallreduce(*args).Wait()):
        own, best = np.full((2, 2), -1, np.dtype([("value", "f8"), ("index", "i4")]))  # 12 bytes each
        own[0] = comm.rank % 2, comm.rank
        method([own[:1], 1, MPI.DOUBLE_INT], [best[:1], 1, MPI.DOUBLE_INT], MPI.MINLOC)
        method(MPI.IN_PLACE, [own[:1], 1, MPI.DOUBLE_INT], MPI.MAXLOC)
        assert best.tolist() == [(0, 0), (-1, -1)] and own.tolist() == [(1, 1), (-1, -1)]


@on(3)
def datatypes_that_hold_nothing(comm):
    own = MPI.DOUBLE.Create_indexed_block(1, list(range(comm.rank))).Commit()
    empty = MPI.DOUBLE.Create_contiguous(0).Commit()
    comm.Allgatherv([np.full(6, float(comm.rank)), 1, own], [out := np.zeros(3), [0, 1, 2]])
    comm.Bcast([out, 3, empty])
    comm.Ialltoall([np.ones(1), 2, empty], [out, 0, MPI.DOUBLE]).Wait()
    comm.Allreduce([np.ones(1), 2, empty], [out, 2, empty], nothing := MPI.Op.Create(lambda *_: None))
    assert out.tolist() == [1, 2, 2]
    for each in (own, empty, nothing):
        each.Free()


@on(3)
def vector_forms(comm):
    counts, expected = [2, 1, 1], [0, 0, 1, 2]
    for spec in (
        [None],
        [counts],
        [np.array(counts)],
        [(counts, None)],
        [(counts, (0, 2, 3)), "l"],
        [array.array("i", counts), np.array([0, 2, 3], "i"), MPI.LONG],
    ):
        comm.Allgatherv(np.full(counts[comm.rank], comm.rank), [out := np.full(4, -1), *spec])
        assert out.tolist() == expected
    comm.Allgatherv(np.array([comm.rank]), [out := np.full(6, -1), (1, 2)])
    assert out.tolist() == [0, -1, 1, -1, 2, -1]


@on(3)
def keywords_none_and_read_only_buffers(comm):
    comm.Reduce(
        root=2, op=MPI.MAX, recvbuf=(out := np.zeros(1, int)), sendbuf=read_only(np.array([comm.rank]))
    )
    assert out[0] == (2 if comm.rank == 2 else 0)
    comm.Allreduce(None, out, **{"".join("op"): MPI.MAX})
    assert out[0] == 2
    comm.Bcast(b"abc" if comm.rank == 0 else (text := bytearray(3)))
    assert comm.rank == 0 or text == b"abc"
    comm.Scatter(
        b"xyz" if comm.rank == 1 else "never read", None if comm.rank == 1 else (text := bytearray(1)), 1
    )
    assert comm.rank == 1 or text[0] == b"xyz"[comm.rank]
    assert comm.bcast(comm.rank, root=comm.size / 3) == 1
    assert inspect.signature(comm.Reduce) == inspect.signature(MPI.Intracomm(comm).Reduce)


@on(3)
def bottom_and_absolute_addresses(comm):
    a, b = np.array([1.5 * (comm.rank == 0)]), np.array([7 * (comm.rank == 0)], "i")
    both = MPI.Datatype.Create_struct([1, 1], [*map(MPI.Get_address, (a, b))], [MPI.DOUBLE, MPI.INT]).Commit()
    comm.Bcast([MPI.BOTTOM, 1, both])
    assert (a[0], b[0]) == (1.5, 7)
    both.Free()
    sent, received = np.arange(3) + 10 * comm.rank, np.zeros(3, int)
    send, recv = (
        [MPI.BOTTOM, [1] * 3, [MPI.Get_address(x[i:]) for i in range(3)], [MPI.LONG] * 3]
        for x in (sent, received)
    )
    comm.Alltoallw(send, recv)
    assert received.tolist() == [comm.rank + 10 * peer for peer in range(3)]


@on(2)
def a_gapless_datatype_may_still_permute(comm):
    backwards = MPI.LONG.Create_indexed([1, 1, 1], [2, 1, 0]).Commit()
    data = np.arange(3)
    comm.Bcast([data, 1, backwards] if comm.rank else data)
    assert data.tolist() == ([2, 1, 0] if comm.rank else [0, 1, 2])
    backwards.Free()


@on(3)
def reductions_on_datatypes_with_gaps(comm):
    def add_ends(left, right, datatype):
        assert datatype.extent == 24
        a, b = (np.frombuffer(side, int).reshape(-1, 3) for side in (left, right))
        b[:, ::2] += a[:, ::2]

    ends, own = MPI.LONG.Create_vector(2, 1, 2).Commit(), MPI.Op.Create(add_ends, commute=True)
    for op in (own, MPI.SUM):
        comm.Allreduce([np.arange(12) + comm.rank, ends], [out := np.full(12, -1), ends], op)
        assert out.tolist() == [-1 if i % 3 == 1 else 3 * i + 3 for i in range(12)]
    own.Free()
    ends.Free()


@on(3)
def untouched_parts_stay_untouched(comm):
    strided = MPI.LONG.Create_resized(0, 16).Commit()
    comm.Exscan([np.array([5, 0]), strided], [out := np.array([-1, -1]), strided])
    assert out.tolist() == [5 * comm.rank or -1, -1]
    strided.Free()


@on(2)
def a_send_buffer_may_overlap_the_receive_buffer(comm):
    data = np.array([comm.rank + 1, 0])
    comm.Allgather(data[:1], data)
    comm.Allreduce(data, data)
    assert data.tolist() == [2, 4]


@on(3)
def a_receive_block_may_be_larger_than_what_arrives(comm):
    comm.Scatterv([np.arange(6), [1, 2, 3]], out := np.full(3, -1))
    assert out.tolist() == [[0, -1, -1], [1, 2, -1], [3, 4, 5]][comm.rank]


@on(2)
def device_buffers_go_to_the_library(comm):
    mine, total = np.array([comm.rank + 1.0]), np.zeros(1)
    with mpicoll.trace(comm) as calls:
        comm.Allreduce(DeviceArray(mine), DeviceArray(total))
        comm.Iallgatherv(DeviceArray(mine), [DeviceArray(both := np.zeros(2)), [1, 1]]).Wait()
    assert [call.served_by for call in calls] == ["native"] * 2
    assert (total[0], both.tolist()) == (3, [1, 2])


def error_of(comm, name, args):
    try:
        getattr(comm, name)(*args)
    except MPI.Exception as error:
        return MPI.Get_error_string(error.Get_error_class())
    except Exception as error:
        return type(error)
    raise AssertionError(f"{name}{args} raised nothing")


@on(2)
def bad_arguments_raise_what_mpi4py_raises(comm):
    x, y, uncommitted = np.zeros(4), np.zeros(4), MPI.DOUBLE.Create_contiguous(2)
    for name, *args in [
        ("Allreduce", x),
        ("Allreduce", x, y, MPI.SUM, 0),
        ("Allreduce", x, y, sum),
        ("Allreduce", x, y, MPI.BAND),
        ("Allreduce", x, y, MPI.OP_NULL),
        ("Allreduce", x, y, MPI.MAXLOC),
        ("Allreduce", x, y[:3]),
        ("Allreduce", x, y.astype("f")),
        ("Allreduce", x, read_only(y)),
        ("Allreduce", x, bytes(32)),
        ("Allreduce", x, None),
        ("Allreduce", x, MPI.IN_PLACE),
        ("Allreduce", x[::2], y[:2]),
        ("Allreduce", x.astype(">f8"), y),
        ("Allreduce", x.astype(object), y),
        ("Allreduce", "text", y),
        ("Bcast", x.astype("M8[s]")),
        ("Allreduce", 3.5, y),
        ("Allreduce", [x], y),
        ("Allreduce", [x, "nonsense"], y),
        ("Allreduce", [x, -1], y),
        ("Allreduce", [x, 4.0], y),
        ("Allreduce", [x, (4, 9)], y),
        ("Allreduce", [x, (4, -1)], y),
        ("Allreduce", [x, 1, 2, 3, 4], y),
        ("Allreduce", [None, 4, "d"], y),
        ("Allreduce", [MPI.BOTTOM, 4], y),
        ("Allreduce", [bytes(31), "d"], y),
        ("Allreduce", [x, MPI.DATATYPE_NULL], y),
        ("Bcast", [x, 4, MPI.DATATYPE_NULL]),
        ("Bcast", [x, uncommitted]),
        ("Bcast", x, 2),
        ("Bcast", x, -7),
        ("Bcast", x, "0"),
        ("Ibcast", x, 2),
        ("Allgather", x[:1], y[:3]),
        ("Allgatherv", x[:1], [y, [1, 1, 1]]),
        ("Allgatherv", x[:1], [y, [1.0, 1.0]]),
        ("Alltoallv", [x, [-1, -1]], [y, [-1, -1]]),
        ("Alltoallw", [x, [MPI.DOUBLE]], [y, [MPI.DOUBLE] * 2]),
        ("Alltoallw", [x, "dd"], [y, "dd"]),
        ("Alltoallw", [MPI.BOTTOM, [MPI.DOUBLE] * 2], [y, [MPI.DOUBLE] * 2]),
        ("Reduce_scatter", x, y[:2], [2, 3]),
        ("Reduce_scatter", MPI.IN_PLACE, y),
        ("Reduce_scatter_block", x, y),
        ("bcast", 1, 2),
        ("reduce", 1, MPI.SUM, 2),
        ("alltoall", [1, 2, 3]),
    ]:
        ours, theirs = error_of(comm, name, args), error_of(MPI.Intracomm(comm), name, args)
        assert ours == theirs, (name, args, ours, theirs)
    with raises(KeyboardInterrupt):
        comm.Bcast(InterruptedOnce(x))
    with raises(TypeError):
        comm.Allreduce(x, y, operator=MPI.SUM)
    with raises(MPI.Exception):  # as on Open MPI; MPICH takes it for an empty buffer
        comm.Gather(MPI.IN_PLACE, y, 1 - comm.rank)
    uncommitted.Free()
    assert comm.allreduce(1) == 2  # nothing had been sent


main()
