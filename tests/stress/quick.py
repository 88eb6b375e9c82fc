"""Calls that are cheap to set up and to check, so that ranks race each other and not the oracle."""

import numpy as np
from mpi4py import MPI

COLUMNS = 1 << 15
KINDS = (
    *("Allreduce", "Reduce", "Scan", "Exscan", "Reduce_scatter_block", "Barrier"),
    *("Bcast", "Allgather", "Gather", "Scatter", "Alltoall", "Allreduce"),
)

# Rank r always contributes a stretch of row r, so every result is a slice of one of these.
ROWS = np.random.default_rng(0).integers(1, 1 << 40, (MPI.COMM_WORLD.size, 2 * COLUMNS))
SUMS = ROWS.cumsum(0)
ROWS.flags.writeable = False
UNTOUCHED = -1


class QuickCall:
    """As mpicoll.testing.RandomCall, for int64 on an intracommunicator. All ranks pass the same `bits`."""

    def __init__(self, comm, bits):
        rank, size = comm.Get_rank(), comm.Get_size()
        bits, kind = divmod(bits, len(KINDS))
        bits, root = divmod(bits, size)
        bits, at = divmod(bits, COLUMNS)
        bits, scale = divmod(bits, 64)
        bits, form = divmod(bits, 8)
        n = 1 + bits % (COLUMNS // size if scale == 0 else 600 if scale < 12 else 10)
        self.comm, self.kind, self.nonblocking = comm, KINDS[kind], form < 2
        self.about = rank, size, root, n
        block, whole, share = (
            slice(at, at + n),
            slice(at, at + n * size),
            slice(at + n * rank, at + n * rank + n),
        )
        send, expected, rooted = ROWS[rank, block], None, ()
        match self.kind:
            case "Allreduce":
                expected = SUMS[size - 1, block]
            case "Reduce":
                expected, rooted = SUMS[size - 1, block] if rank == root else None, (MPI.SUM, root)
            case "Scan":
                expected = SUMS[rank, block]
            case "Exscan":
                expected = SUMS[rank - 1, block] if rank else None
            case "Reduce_scatter_block":
                send, expected = ROWS[rank, whole], SUMS[size - 1, share]
            case "Bcast":
                expected = ROWS[root, block]
            case "Allgather":
                expected = ROWS[:size, block]
            case "Gather":
                expected, rooted = ROWS[:size, block] if rank == root else None, (root,)
            case "Scatter":
                send, expected, rooted = ROWS[root, whole], ROWS[root, share], (root,)
            case "Alltoall":
                send, expected = ROWS[rank, whole], ROWS[:size, share]
        self.expected = expected
        self.room = np.empty((n if expected is None else expected.size) + 1, np.int64)
        self.room.fill(UNTOUCHED)
        result = self.room[:-1]
        in_place = form & 1 and self.kind in ("Allreduce", "Scan")
        if in_place or (self.kind == "Bcast" and rank == root):
            result[:], send = send, MPI.IN_PLACE
        self.args = {"Barrier": (), "Bcast": (result, root)}.get(self.kind, (send, result, *rooted))

    def start(self):
        return getattr(self.comm, "I" + self.kind.lower() if self.nonblocking else self.kind)(*self.args)

    def check(self):
        right = self.expected is None or self.room[:-1].tobytes() == self.expected.tobytes()
        if not right or self.room[-1] != UNTOUCHED:
            raise AssertionError(
                f"{self.kind}, nonblocking={self.nonblocking}, (rank, size, root, count)={self.about}: "
                f"{self.room} instead of {self.expected} and {UNTOUCHED}"
            )


def pickled_call(comm, bits):
    """Make and check one lower-case call."""
    rank, size = comm.Get_rank(), comm.Get_size()
    root, length = bits // 6 % size, (1, 1, 300, 70000)[bits >> 20 & 3]

    def item(source, target=0):
        return f"{bits} {source} {target};".ljust(length * (source % 2))

    items = list(map(item, range(size)))
    match bits % 6:
        case 0:
            assert comm.bcast(item(rank), root) == item(root)
        case 1:
            assert comm.allreduce(item(rank)) == "".join(items)
        case 2:
            assert comm.gather(item(rank), root) == (items if rank == root else None)
        case 3:
            assert comm.scatter(items, root) == item(rank)
        case 4:
            assert comm.scan(item(rank)) == "".join(items[: rank + 1])
        case 5:
            assert comm.alltoall([item(rank, to) for to in range(size)]) == [
                item(s, rank) for s in range(size)
            ]
