"""Run on 2 ranks: prints whether rank 0 can read rank 1's memory."""

import ctypes
import os

from mpi4py import MPI

word = ctypes.c_int64(MPI.COMM_WORLD.rank)
pid, address = MPI.COMM_WORLD.bcast((os.getpid(), ctypes.addressof(word)), root=1)
if MPI.COMM_WORLD.rank == 0:
    local, remote = ((ctypes.c_size_t * 2)(start, 8) for start in (ctypes.addressof(word), address))
    one, flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    ctypes.CDLL(None).process_vm_readv(pid, local, one, remote, one, flags)
    print(word.value == 1)
MPI.COMM_WORLD.Barrier()
