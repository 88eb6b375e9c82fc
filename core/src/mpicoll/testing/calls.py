"""One random call of a slot, with the result that NumPy says it must have."""

from __future__ import annotations

from functools import reduce
from random import Random
from typing import Any

import numpy as np
from mpi4py import MPI

from ..mca.params import declared
from ..schedule import COLLECTIVES
from .buffers import Array, Guarded, random_item
from .conformance import SLOTS
from .operators import random_operator

#: What data is moved as, with a prime below which it holds every whole number.
_MODULI = {"u1": 251, "i2": 32749, "i4": 2**31 - 1, "f4": 16777213, "i8": 2**61 - 1, "f8": 2**53 - 111}
_MODULI["c16"] = _MODULI["f8"]

#: A block of data: its sender, its receiver or -1 for all, and which of their edges it takes.
Route = tuple[int, int, int]


def legal_slots(comm: MPI.Comm) -> list[str]:
    """The slots that MPI defines on this communicator."""
    inter = comm.Is_inter()
    topology = not inter and comm.Get_topology() != MPI.UNDEFINED
    return [slot for slot in SLOTS if (topology or "neighbor" not in slot) and not (inter and "scan" in slot)]


class RandomCall:
    """A call that all ranks make from the same slot and seed, without communicating.

    The seed decides what MPI wants agreed; each rank picks its own datatypes, displacements and buffer forms.
    Use `run()`, or `start()` and then, once the request is done, `check()`. The call moves a random amount
    up to about `nbytes`; with `everyday`, just that much float64 in plain arrays.
    """

    def __init__(
        self, comm: MPI.Comm, slot: str, seed: object, nbytes: int = 1 << 16, *, everyday: bool = False
    ) -> None:
        if slot not in legal_slots(comm):
            raise ValueError(f"this communicator has no slot {slot!r}")
        self._comm, self.slot, self._seed = comm, slot, seed
        self._form = form = COLLECTIVES.get(slot) or COLLECTIVES[slot[1:]]
        self._nbytes, self._everyday = nbytes, everyday
        self._find_groups()
        self._shared = shared = Random(f"{seed} {slot}")
        self._local = Random(f"{seed} {slot} {self._me}")
        self._salt = shared.getrandbits(24)
        self._root = shared.randrange(self._ranks)
        self._in_place = shared.random() < 0.35 and not (comm.Is_inter() or form.neighborhood)
        self._in_place &= self._me == self._root or not form.rooted
        self._arguments: dict[str, Any] = {}
        self._buffers: dict[str, Guarded] = {}
        self._about, self._tolerance = "", 0.0
        if form.name != "barrier":
            (self._plan_reduction if form.reduces else self._plan_movement)()
        if form.rooted:
            self._arguments["root"] = self._root_argument()

    def start(self) -> Any:
        """Make the call. A non-blocking one returns its request."""
        method = getattr(self._comm, self.slot.capitalize())
        return method(**self._arguments) if self._local.random() < 0.2 else method(*self._arguments.values())

    def check(self) -> None:
        """Raise AssertionError unless the result is right and all other memory is as it was. Local."""
        for name, buffer in self._buffers.items():
            if fault := buffer.fault(self._tolerance if name == "recvbuf" else 0):
                raise AssertionError(f"{self}: in {name}, {fault}")

    def check_together(self) -> None:
        """`check`, and that all ranks of an allreduce have the same bits. Collective."""
        self.check()
        if self._form.name == "allreduce" and self._tolerance:
            ours = self._buffers["recvbuf"].memory
            for theirs in (everyone := MPI.Comm.allgather(self._comm, ours.tobytes())):
                if theirs != everyone[0]:
                    raise AssertionError(f"{self}: the ranks' results differ in their last bits")

    def run(self) -> None:
        if (request := self.start()) is not None:
            request.Wait()
        self.check_together()

    def __str__(self) -> str:
        sizes = f"{len(self._group)}" + (f" + {len(self._peers)}" if self._group != self._peers else "")
        parts = [
            f"{self.slot.capitalize()} on rank {self._comm.Get_rank()} of {sizes}",
            f"seed {self._seed!r}",
        ]
        parts += [self._about, f"root {self._arguments['root']}" if self._form.rooted else ""]
        parts += ["in place" if self._in_place and len(self._arguments) > 1 + self._form.rooted else ""]
        return ", ".join(filter(None, parts + [f"{name} {b.form}" for name, b in self._buffers.items()]))

    def _find_groups(self) -> None:
        """Number the ranks of both groups as one. The smaller group comes first, or else the lower ranks."""
        comm = self._comm
        size = comm.Get_size()
        self._group = self._peers = range(size)
        self._ranks = size
        if isinstance(comm, MPI.Intercomm):
            remote = comm.Get_remote_size()
            self._ranks += remote
            if (size, _leader(comm.Get_group())) < (remote, _leader(comm.Get_remote_group())):
                self._peers = range(size, size + remote)
            else:
                self._peers, self._group = range(remote), range(remote, remote + size)
        self._me = self._group[comm.Get_rank()]

    def _root_argument(self) -> int:
        if self._root in self._peers:
            return self._peers.index(self._root)
        return MPI.ROOT if self._root == self._me else MPI.PROC_NULL

    def _random_count(self, item_bytes: int, blocks: int) -> int:
        most, ranks = max(1, self._nbytes // (item_bytes * blocks)), self._ranks
        edges = [0, 1, 2, 3, ranks - 1, ranks, ranks + 1, 2 * ranks + 1]
        count = self._shared.choice(
            [
                self._shared.choice(edges),
                int(most ** self._shared.random()),
                self._shared.randint(most // 2, most),
            ]
        )
        return most if self._everyday else min(count, most)

    def _uneven(self, count: int, *key: int) -> int:
        random = Random(hash((self._salt, *key)))
        return random.choice([0, count, random.randint(0, count), random.randint(0, count + 2)])

    def _give(self, name: str, buffer: Guarded | None) -> None:
        self._arguments[name] = buffer.spec(read_only=name == "sendbuf") if buffer else None
        if buffer:
            self._buffers[name] = buffer

    def _give_in_place(self, name: str) -> None:
        self._arguments[name] = self._local.choice([MPI.IN_PLACE, None])

    # Reductions.

    def _plan_reduction(self) -> None:
        form, rank = self._form, self._comm.Get_rank()
        operator = random_operator(self._shared, self._everyday)
        dtype, width = operator.dtype, len(operator.item.offsets)
        count = self._random_count(dtype.itemsize * width, self._ranks if form.splits_input else 1)
        shares = self._shares(count) if form.splits_input else [count]
        mine = rank if form.splits_input else 0
        first, length, total = (n * width for n in (sum(shares[:mine]), shares[mine], sum(shares)))

        def vector(source: int) -> Array:
            return operator.draw(np.random.default_rng([self._salt, source]), total, dtype)

        def buffer(elements: int, blocks: int = 1) -> Guarded:
            return Guarded(self._local, dtype, [elements // blocks] * blocks, [operator.item])

        send = recv = None
        if not form.rooted or self._root in self._peers:
            blocks = len(shares) if form.name == "reduce_scatter_block" else 1
            send = buffer(total, blocks)
            for block, values in enumerate(np.split(vector(self._me), blocks)):
                send.fill(block, values)
                send.undefined[send.places(block)] = self._in_place and form.splits_input
        if not form.rooted or self._root == self._me:
            recv = send if send and self._in_place else buffer(length)
            if sources := range(rank + (form.name == "scan")) if "scan" in form.name else self._peers:
                operands = (vector(source)[first : first + length] for source in sources)
                recv.expect(0, reduce(operator.combine, operands))
            elif not self._in_place:
                recv.undefined[recv.places(0)] = True
        if self._in_place:
            self._give_in_place("sendbuf")
        else:
            self._give("sendbuf", send)
        self._give("recvbuf", recv)
        if form.name == "reduce_scatter":
            self._arguments["recvcounts"] = shares
        self._arguments["op"] = operator.op
        self._about = f"{operator.name} of {dtype}"
        associative = declared.get("coll_base_associative")
        if operator.rounds and (associative is None or associative.value):
            self._tolerance = self._ranks * float(np.finfo(dtype).eps)

    def _shares(self, count: int) -> list[int]:
        size, even = len(self._group), self._form.name == "reduce_scatter_block"
        if self._group == self._peers:
            return [count if even else self._uneven(count, block) for block in range(size)]
        # Both groups cut up vectors of one length.
        share = -(-count // self._ranks) * len(self._peers)
        random = Random(hash((self._salt, self._group[0])))
        cuts = sorted(random.randint(0, share * size) for _ in range(size - 1))
        return [share] * size if even else np.diff([0, *cuts, share * size]).tolist()

    # Moving data.

    def _plan_movement(self) -> None:
        form = self._form
        code = "f8" if self._everyday else self._shared.choice(list(_MODULI))
        self._dtype, self._modulus, self._about = np.dtype(code), _MODULI[code], str(np.dtype(code))
        self._grain = 1 if self._everyday else self._shared.choice([1, 1, 2, 6])
        blocks = 1 if form.name == "bcast" else self._ranks
        self._count = self._random_count(self._dtype.itemsize * self._grain, blocks)
        outgoing, incoming = self._neighbor_routes() if form.neighborhood else self._routes()
        send = self._blocks(outgoing, vector=form.splits_input)
        recv = self._blocks(incoming, vector=form.splits_result)
        for block, route in enumerate(outgoing or ()):
            assert send
            send.fill(block, self._values(route))
        for block, route in enumerate(incoming or ()):
            assert recv
            if route[0] != MPI.PROC_NULL:
                recv.expect(block, self._values(route))
        if form.name == "bcast":
            self._give("buf", send or recv)
        elif not self._in_place:
            self._give("sendbuf", send)
            self._give("recvbuf", recv)
        elif not form.splits_result:
            self._give("sendbuf", send)
            self._give_in_place("recvbuf")
        else:
            assert recv and outgoing
            for block, route in enumerate(outgoing):
                recv.memory[recv.places(block if form.splits_input else self._me)] = self._values(route)
            self._give_in_place("sendbuf")
            self._give("recvbuf", recv)

    def _routes(self) -> tuple[list[Route] | None, list[Route] | None]:
        form, me = self._form, self._me
        outgoing = [(me, to, 0) for to in (self._peers if form.splits_input else [-1])]
        sources = self._peers if form.splits_result else [self._root]
        incoming = [(source, me if form.splits_input else -1, 0) for source in sources]
        at_root, facing_root = (
            me == self._root or not form.rooted,
            self._root in self._peers or not form.rooted,
        )
        sends, receives = (facing_root, at_root) if form.splits_result else (at_root, facing_root)
        return outgoing if sends else None, incoming if receives else None

    def _neighbor_routes(self) -> tuple[list[Route], list[Route]]:
        assert isinstance(self._comm, MPI.Topocomm)
        me, (sources, destinations) = self._me, self._comm.inoutedges
        if not self._form.splits_input:
            return [(me, -1, 0)], [(source, -1, 0) for source in sources]
        if self._comm.Get_topology() == MPI.CART:  # what leaves upwards arrives from below
            outgoing = [(me, to, edge) for edge, to in enumerate(destinations)]
            return outgoing, [(source, me, edge ^ 1) for edge, source in enumerate(sources)]
        outgoing = [(me, to, destinations[:edge].count(to)) for edge, to in enumerate(destinations)]
        return outgoing, [(source, me, sources[:edge].count(source)) for edge, source in enumerate(sources)]

    def _size(self, route: Route) -> int:
        source, to, edge = route
        if self._form.displaced:
            swapped = self._in_place and self._form.splits_input and self._form.splits_result
            ends = sorted((source, to)) if swapped else (source, to)
            return self._uneven(self._count, *ends, edge) * self._grain
        # The two directions of an intercommunicator need not carry the same count.
        second_group = self._group != self._peers and source >= max(self._group[0], self._peers[0])
        return (self._count + second_group) * self._grain

    def _values(self, route: Route) -> Array:
        """Distinct in every position of every block, as far as the type has values."""
        source, to, edge = route
        block = (edge * self._ranks + source) * (self._ranks + 1) + to + 1
        start = self._salt + block * ((self._count + 2) * self._grain + 1)
        values = (start + np.arange(self._size(route))) % self._modulus
        return np.asarray(values * (1 - 2j) if self._dtype.kind == "c" else values, self._dtype)

    def _blocks(self, routes: list[Route] | None, vector: bool) -> Guarded | None:
        if routes is None:
            return None
        kind = self._form.name[-1] if self._form.displaced and vector else ""
        items = [random_item(self._local, self._dtype, self._grain) for _ in (routes if kind == "w" else "1")]
        return Guarded(self._local, self._dtype, list(map(self._size, routes)), items, kind)


def _leader(group: MPI.Group) -> int:
    world = MPI.COMM_WORLD.Get_group()
    (rank,) = group.Translate_ranks([0], world)
    world.Free()
    group.Free()
    return rank
