"""One rank of a stress job: python -m mpicoll ranks.py SEED CALLS. Rank 0 prints the counts as JSON."""

import faulthandler
import json
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from mpi4py import MPI
from quick import QuickCall, pickled_call

import mpicoll
from mpicoll.testing import RandomCall, legal_slots

ROUND = 2000  # calls between two changes of the number of threads
STUCK = 300  # seconds for a round, after which every thread says where it is
MOST_COMMUNICATORS, MOST_REQUESTS = 5, 9


class Worker:
    """One thread's calls. `shared` gives the same numbers on all ranks, and `own` does not."""

    def __init__(self, parent, seed):
        self.parent, self.seed = parent, seed
        self.shared, self.own = Random(seed), Random(f"{seed} {parent.rank}")
        self.comms, self.outstanding, self.counts = [], [], Counter()

    def run(self, calls):
        try:
            for number in range(calls):
                self.step(number)
            self.complete(len(self.outstanding))
            for comm in self.comms:
                comm.Free()
        except BaseException:  # at once: the other threads may be waiting for ranks that wait for this one
            sys.excepthook(*sys.exc_info())
            print(f"rank {self.parent.rank} failed in round {self.seed}", file=sys.stderr, flush=True)
            time.sleep(0.2)
            MPI.COMM_WORLD.Abort(1)
        return self.counts

    def step(self, number):
        shared = self.shared
        if number == 0 or shared.random() < 0.003:
            self.replace_communicator()
        if self.own.random() < 0.002:
            time.sleep(self.own.expovariate(1000))
        dice, bits = shared.random(), shared.getrandbits(64)
        comm = self.comms[(bits >> 56) % len(self.comms)]
        if dice < 0.02:
            slots = legal_slots(comm)
            self.start(
                "any form", RandomCall(comm, slots[bits % len(slots)], bits, 1 << 6 + (bits >> 40) % 13)
            )
            return
        if dice > 0.8 or comm.Is_inter():
            comm = self.parent
        if dice < 0.04:
            self.counts["pickled"] += 1
            pickled_call(comm, bits)
        else:
            self.start("quick", QuickCall(comm, bits))

    def start(self, kind, call):
        self.counts[kind] += 1
        request = call.start()
        if request is None:
            call.check()
            return
        self.counts["non-blocking"] += 1
        self.outstanding.append((call, request))
        if (
            len(self.outstanding) > self.own.randrange(2 * MOST_REQUESTS)
            or len(self.outstanding) == MOST_REQUESTS
        ):
            self.complete(self.own.randint(1, len(self.outstanding)))

    def complete(self, how_many):
        """Each rank in its own order, and by its own means."""
        self.own.shuffle(self.outstanding)
        chosen, self.outstanding = self.outstanding[:how_many], self.outstanding[how_many:]
        requests, means = [request for _, request in chosen], self.own.random()
        if means < 0.01:
            MPI.Request.Waitall(requests)
        elif means < 0.05:
            while not MPI.Request.Testall(requests):
                time.sleep(1e-5)
        for call, request in chosen:
            while means > 0.8 and not request.Test():
                pass
            request.Wait()
            call.check()

    def replace_communicator(self):
        """One may go while it has calls outstanding."""
        if len(self.comms) == MOST_COMMUNICATORS:
            self.comms.pop(self.shared.randrange(MOST_COMMUNICATORS)).Free()
        self.counts["communicators"] += 1
        self.comms.append(self.new_communicator())

    def new_communicator(self):
        shared, parent = self.shared, self.parent
        rank, size = parent.rank, parent.size
        kind = shared.choice(["dup", "idup", "shuffle", "split", "inter", "cart", "graph"])
        if kind == "dup":
            return shared.choice([parent, *self.comms]).Dup()
        if kind == "idup":
            made, request = shared.choice([parent, *self.comms]).Idup()
            request.Wait()
            return made
        if kind == "cart":
            dims = MPI.Compute_dims(size, shared.randint(1, 3))
            return parent.Create_cart(dims, [shared.random() < 0.5 for _ in dims], reorder=True)
        if kind == "graph":
            edges = [(shared.randrange(size), shared.randrange(size)) for _ in range(2 * size)]
            return parent.Create_dist_graph_adjacent(
                [source for source, to in edges if to == rank], [to for source, to in edges if source == rank]
            )
        order, cut = shared.sample(range(size), size), shared.randrange(1, size) * (kind != "shuffle")
        place = order.index(rank)
        part = parent.Split(place < cut, place)
        if kind != "inter":
            return part
        joined = part.Create_intercomm(0, parent, order[cut if place < cut else 0])
        part.Free()
        return joined


def main(seed, calls):
    world, random, counts = MPI.COMM_WORLD, Random(seed), Counter()
    parents = [world, world.Dup(), world.Dup()]
    faulthandler.enable()
    for done in range(0, calls, ROUND):
        faulthandler.dump_traceback_later(STUCK, exit=True)
        threads, now = random.choice([1, 1, 1, 1, 2, 3]) if done else 2, min(ROUND, calls - done)
        workers = [Worker(parent, f"{seed}.{done}.{i}") for i, parent in enumerate(parents[:threads])]
        with ThreadPoolExecutor(threads) as pool:
            others = [pool.submit(worker.run, now // threads) for worker in workers[1:]]
            counts += workers[0].run(now // threads + now % threads)
        counts += sum((other.result() for other in others), Counter())
        counts["threaded"] += now * (threads > 1)
        if random.random() < 0.2:
            mpicoll.ft_event("checkpoint")
            mpicoll.ft_event(random.choice(["continue", "restart"]))
            counts["checkpoints"] += 1
    world.Barrier()
    if world.rank == 0:
        compiled = [sys.modules.get(name) for name in ("mpicoll.engine._core", "mpicoll_sm._sm")]
        print(json.dumps({"counts": counts, "compiled": [each.__file__ for each in compiled if each]}))


main(sys.argv[1], int(sys.argv[2]))
