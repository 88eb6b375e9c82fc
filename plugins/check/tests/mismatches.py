"""On 4 ranks: every kind of blocking mismatch. Rank 0 prints what each rank raised, as JSON."""

import json

import numpy as np
from mpi4py import MPI

from mpicoll_check import MismatchError

world = MPI.COMM_WORLD
rank = world.rank
ten, out = np.ones(10, "f4"), np.zeros(40, "f4")
ring = world.Create_cart([4], [True])
half = world.Split(rank % 2)
between = half.Create_intercomm(0, world, 1 - rank % 2)
twin = world.Dup()
twin.name = "solver"
later, request = twin.Idup()
request.Wait()


def call():
    if rank == 1:
        world.Bcast(ten)
    else:
        world.Allreduce(ten, out[:10])


def root():
    world.Bcast(ten, root=rank // 2)


def operator():
    world.Allreduce(ten, out[:10], MPI.MAX if rank == 3 else MPI.SUM)


def signature():
    world.Allreduce(MPI.IN_PLACE, ten.view("f8") if rank == 2 else ten)


def count():
    twin.Bcast(ten[: 10 - rank // 3])


def own_types():
    later.Allgather(ten.view("i4") if rank else ten, out.view("i4") if rank else out)


def order_of_fields():
    types = [MPI.INT, MPI.FLOAT][:: 1 if rank else -1]
    world.Bcast([ten, 1, MPI.Datatype.Create_struct([1, 1], [0, 4], types).Commit()])


def one_pair():
    world.Alltoallv([ten, [1, 1, 2 if rank == 1 else 1, 1]], [out, [1] * 4])


def swapped_counts():
    world.Gatherv(ten[: rank + 1], [out, [1, 3, 2, 4]])


def shares():
    counts = [1, 2, 3, 4] if rank else [1, 2, 4, 3]
    world.Reduce_scatter(ten, out[: counts[rank]], counts)


def neighbors():
    ring.Neighbor_alltoallv([ten, [1, 2] if rank == 3 else [1, 1]], [out, [1, 1]])


def pickled_call():
    world.allgather(1) if rank else world.allreduce(1)


def pickled_root():
    world.reduce(1, root=rank % 2)


def pickled_operator():
    world.allreduce(1, MPI.MIN if rank else MPI.SUM)


def pickled_against_buffer():
    world.bcast(None) if rank else world.Bcast(bytearray(256))


def subgroup():
    half.Barrier() if rank < 2 else half.Bcast(ten)


def within_one_of_two_groups():
    between.Barrier() if rank == 2 else between.Allreduce(ten, out[:10])


def root_between_groups():
    between.Bcast(ten, [MPI.ROOT, 0, MPI.PROC_NULL, 1][rank])


def no_root_between_groups():
    between.bcast(1, root=0)


def in_place():
    world.Alltoall(MPI.IN_PLACE if rank else ten[:4], out[:4])


raised = {}
for case in [each for each in list(globals().values()) if getattr(each, "__module__", "") == "__main__"]:
    message = None
    try:
        case()
    except MismatchError as error:
        message = str(error)
    raised[case.__name__] = world.gather(message)  # so the communicator is still good
if rank == 0:
    print(json.dumps(raised))
