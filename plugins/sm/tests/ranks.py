"""Run on ranks as `ranks.py NAME...`: each named scenario in turn, which asserts what it must."""

import ctypes
import errno
import os
import platform
import resource
import signal
import struct
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI

import mpicoll

library = MPI.Intracomm(MPI.COMM_WORLD)
rank, size = library.rank, library.size
LARGE = 200_000


def world():
    return mpicoll.wrap(MPI.COMM_WORLD)


def summed(comm, count=1):
    """Makes a checked Allreduce, and tells how it was served."""
    result = np.empty(count)
    with mpicoll.trace(comm) as calls:
        comm.Allreduce(np.arange(count) + 1.0 * comm.rank, result)
    assert np.array_equal(result, comm.size * np.arange(count) + sum(range(comm.size)))
    return calls[0]


def large_bcast(comm):
    array = np.arange(LARGE) * (comm.rank == 0)
    with mpicoll.trace(comm) as calls:
        comm.Bcast(array)
    assert np.array_equal(array, np.arange(LARGE))
    return calls[0].served_by, calls[0].algorithm


def mappings():
    return [line for line in Path("/proc/self/maps").read_text().splitlines() if "mpicoll-sm" in line]


def descriptors():
    links = (each for each in Path("/proc/self/fd").iterdir() if each.is_symlink())
    return [each for each in links if "mpicoll-sm" in os.readlink(each)]


def lanes_run_out():
    """With 3 lanes. One rank's shortage is everybody's, and a lane that comes free is found later."""
    assert summed(world()).served_by == "sm"
    pair = world().Split(0 if rank < 2 else MPI.UNDEFINED)
    assert not pair or summed(pair).served_by == "sm"
    first, second = world().Dup(), world().Dup()
    assert summed(first).served_by == "sm"
    assert summed(second).served_by != "sm"
    pair.free()
    world().Barrier()
    servers = [summed(second).served_by for _ in range(70)]
    assert servers[0] != "sm" and servers[-1] == "sm"
    first.Free()
    second.Free()
    for _ in range(100):
        world().Barrier()
        fresh = world().Dup()
        assert summed(fresh).served_by == "sm"
        fresh.Free()


def freed_lane_is_kept_for_its_readers():
    world().Barrier()
    old, pair = world().Dup(), world().Split(0 if rank < 2 else MPI.UNDEFINED)
    old.Barrier()
    if rank == 2:
        library.recv(source=0)
    array = np.arange(500) * (rank == 0)
    old.Bcast(array)
    assert np.array_equal(array, np.arange(500))
    old.Free()
    if pair:  # it would write over the message that rank 2 has yet to read
        assert all(summed(pair, 500).served_by == "sm" for _ in range(70))
        pair.Free()
    if rank == 0:
        library.send(None, 2)


def root_runs_ahead_but_not_far():
    comm, array, calls = world(), np.zeros(1, int), 1000
    comm.Barrier()
    if rank == 2:
        library.recv(source=0)
        time.sleep(0.2)
        assert not library.iprobe(source=0)
    for number in range(calls):
        array[0] = number * (rank == 0)
        comm.Bcast(array)
        assert array[0] == number
        if rank == 0 and number in (30, 100):
            library.isend(None, 2).Free()
    if rank == 2:
        library.recv(source=0)


def threads():
    comms, servers = [world().Dup() for _ in range(2)], []
    world().Barrier()

    def work(comm):
        servers.extend(summed(comm, count).served_by for count in [1, 3000, 1, LARGE] * 5)

    workers = [threading.Thread(target=work, args=[comm]) for comm in comms]
    for worker in workers[:: 1 if rank % 2 else -1]:
        worker.start()
        time.sleep(0.02)
    for worker in workers:
        worker.join()
    assert servers == ["sm"] * 40
    for comm in comms:
        comm.Free()


def waiting_drives_the_library():
    strided = MPI.INT.Create_vector(LARGE, 1, 2).Commit()
    array = np.arange(2 * LARGE, dtype="i") * (rank == 0)
    request = library.Isend([array, 1, strided], 1) if rank == 0 else MPI.REQUEST_NULL
    if rank == 1:
        library.Recv([array, 1, strided], 0)
        assert array[-2] == 2 * LARGE - 2
    assert summed(world()).served_by == "sm"
    request.Wait()


def checkpoints():
    used, unused = world().Dup(), world().Dup()
    for state in ("continue", "restart"):
        assert summed(used).served_by == "sm"
        assert len(mappings()) == size
        mpicoll.ft_event("checkpoint")
        assert not mappings() and not descriptors()
        assert summed(used).served_by != "sm"
        mpicoll.ft_event(state)
        assert summed(world(), LARGE).served_by == large_bcast(used)[0] == "sm"
    assert summed(unused).served_by == "sm"
    used.Free()
    unused.Free()


def forked_child():
    comm = world().Dup()
    summed(comm)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            assert not mappings() and not descriptors()
            with pytest.raises(RuntimeError, match="forked child"):
                comm.Barrier()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert summed(comm, LARGE).served_by == "sm"
    comm.Free()


def memory_is_private_and_nameless():
    summed(world())
    (own,) = descriptors()
    assert own.stat().st_mode & 0o777 == 0o600
    assert all(line.endswith("(deleted)") for line in mappings())
    assert sorted(line.split()[1] for line in mappings()) == ["r--s"] * (size - 1) + ["rw-s"]


def truncation():
    """Only the rank whose block is too short hears of it, and the communicator lives on."""
    for count in (4, LARGE):
        array = np.full(count, rank)
        if rank == 1:
            with pytest.raises(MPI.Exception, match="rank 0 sent more") as caught:
                world().Bcast(array[:-1])
            assert caught.value.Get_error_class() == MPI.ERR_TRUNCATE and array[-1] == 1
        else:
            world().Bcast(array)
            assert not array.any()
        assert summed(world()).served_by == "sm"


def mismatch():
    comm = world().Dup()
    comm.Barrier()
    with pytest.raises(RuntimeError, match=r"Allreduce: rank \d is in another collective"):
        summed(comm, 1 + rank)
    with pytest.raises(RuntimeError, match="has not ended"):
        comm.Barrier()


def interruption():
    comm = world().Dup()
    comm.Barrier()
    if rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            comm.Barrier()
    world().Barrier()


def pretended_hosts():
    """With the host map 0,1,0."""
    assert "sm" not in mpicoll.providers(world()).values()
    host = world().Split(mpicoll.hosts(world())[rank])
    assert (summed(host).served_by == "sm") == (rank != 1)


def single_copy_is_forbidden():
    """Rank 1 gives up process_vm_readv and _writev, as a container's system-call filter would."""
    if rank == 1:
        first = {"x86_64": 310, "aarch64": 270}[platform.machine()]
        load_number, if_equal, give, allow, refuse = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000 | errno.EPERM
        steps = [(load_number, 0, 0, 0), (if_equal, 2, 0, first), (if_equal, 1, 0, first + 1)]
        steps += [(give, 0, 0, allow), (give, 0, 0, refuse)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
        no_new_privileges, set_filter = (38, 1, 0, 0, 0), (22, 2, ctypes.addressof(program), 0, 0)
        for arguments in (no_new_privileges, set_filter):
            assert ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, arguments)) == 0
    assert large_bcast(world()) == ("sm", "slots")


def limit_files(nbytes):
    if rank == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def memory_is_short():
    limit_files(100_000)
    assert "sm" not in mpicoll.providers(world()).values()
    summed(world())
    limit_files(800_000)  # one lane
    comm = world().Split()
    assert summed(comm, LARGE).served_by == "sm"
    assert summed(comm.Dup(), LARGE).served_by != "sm"


def proc_is_hidden():
    """Rank 1 cannot see the others' descriptors, as from another container."""
    with mock.patch("os.readlink", side_effect=PermissionError if rank == 1 else os.readlink):
        comms = world(), world().Split(rank % 2)
    assert summed(comms[0], LARGE).served_by == "sm"
    assert rank == 1 or summed(comms[1]).served_by == "sm"
    named = [line for line in mappings() if "/dev/shm/" in line]
    assert len(named) == size and all(line.endswith("(deleted)") for line in named)


def killed():
    summed(world())
    names = world().gather((os.getpid(), os.readlink(descriptors()[0])))
    if rank == 0:
        print(names, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    world().Barrier()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
