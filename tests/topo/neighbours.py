"""On 4 ranks: every neighbourhood collective against the standard's rule for which block goes where."""

import random
from itertools import accumulate

import numpy as np
from mpi4py import MPI
from support import as_graph, freed, random_edges, run, state

import mpicoll

world = MPI.COMM_WORLD
UNTOUCHED = -1
SLOTS = [
    f"{prefix}neighbor_{name}"
    for prefix in ("", "i")
    for name in ("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw")
]
served = []


def grid_origins(dims, periods, rank):
    """For each block that a rank receives, the sender and its block: the one that faces this rank."""
    origins = []
    for d, length in enumerate(dims):
        for step, facing in ((-1, 2 * d + 1), (1, 2 * d)):
            coords = list(np.unravel_index(rank, dims))
            coords[d] += step
            inside = periods[d] or 0 <= coords[d] < length
            origins.append((int(np.ravel_multi_index(coords, dims, mode="wrap")), facing) if inside else None)
    return origins


def graph_origins(sources, destinations_of, rank):
    """Repeated edges match in order."""
    blocks = {s: iter([i for i, d in enumerate(destinations_of(s)) if d == rank]) for s in sources}
    return [(source, next(blocks[source])) for source in sources]


def call(comm, slot, send, recv):
    with mpicoll.trace(comm) as calls:
        request = getattr(comm, slot.capitalize())(send, recv)
        if slot.startswith("i"):
            request.Wait()
    assert [each.slot for each in calls] == [slot]
    served.append(calls[0].served_by)


def check(comm, origins, outdegree, scale=1):
    for slot in SLOTS:
        check_slot(comm, origins, outdegree, slot, scale)
    sent = [{"from": (comm.rank, block), "pad": "x" * block} for block in range(outdegree)]
    assert comm.neighbor_alltoall(sent) == [o and {"from": o, "pad": "x" * o[1]} for o in origins]
    assert comm.neighbor_allgather("r" * comm.rank) == [o and "r" * o[0] for o in origins]


def check_slot(comm, origins, outdegree, slot, scale):
    gathers, varies = "allgather" in slot, slot[-1] in "vw"

    def block(sender, number):
        number = 0 if gathers else number
        count = scale * ((sender + 2 * number) % 3 if varies else 2)
        return (1000 * np.arange(count) + 100 * sender + number).astype("i")

    def lay_out(blocks):
        """Blocks in reverse order with a gap after each, where the call can say so."""
        if not varies:
            return np.concatenate([np.empty(0, "i"), *blocks]), [2 * scale, MPI.INT]
        counts = [len(each) for each in blocks]
        displs = list(accumulate([count + 1 for count in counts[::-1]], initial=0))[-2::-1] if blocks else []
        array = np.full(sum(counts) + len(counts), UNTOUCHED, "i")
        for each, displ in zip(blocks, displs):
            array[displ : displ + len(each)] = each
        if slot[-1] == "w":
            return array, [counts, [4 * displ for displ in displs], [MPI.INT] * len(blocks)]
        return array, [counts, displs, MPI.INT]

    if gathers:
        send = block(comm.rank, 0)
    else:
        array, layout = lay_out([block(comm.rank, number) for number in range(outdegree)])
        send = [array, *layout]
    expected, layout = lay_out([block(*o) if o else np.full(2 * scale, UNTOUCHED, "i") for o in origins])
    result = np.full_like(expected, UNTOUCHED)
    call(comm, slot, send, [result, *layout])
    assert np.array_equal(result, expected), (slot, origins, result, expected)


def case_a_periodic_dimension_of_one_or_two_crosses_the_blocks():
    for length, answers in ((2, [[11, 10], [1, 0]]), (1, [[1, 0]])):
        with freed(world.Create_cart([length], [True])) as ring:
            if not ring:
                continue
            send = np.array([10 * ring.rank, 10 * ring.rank + 1], "i")
            layouts = {"": [MPI.INT], "v": [[1, 1], [0, 1], MPI.INT], "w": [[1, 1], [0, 4], [MPI.INT] * 2]}
            for prefix in ("", "i"):
                for suffix, layout in layouts.items():
                    result = np.full(2, UNTOUCHED, "i")
                    call(ring, f"{prefix}neighbor_alltoall{suffix}", [send, *layout], [result, *layout])
                    assert result.tolist() == answers[ring.rank], (prefix, suffix, result)
            assert ring.neighbor_alltoall(send.tolist()) == answers[ring.rank]


def case_grids():
    for dims, periods, scale in [
        ([4], [True], 1),
        ([3], [False], 1),
        ([2, 2], [False, False], 20_000),
        ([2, 2], [True, True], 20_000),
        ([1, 2, 1, 2], [True, False, False, True], 1),
    ]:
        with freed(world.Create_cart(dims, periods)) as cart:
            if cart:
                check(cart, grid_origins(dims, periods, cart.rank), 2 * len(dims), scale)


def case_graphs():
    rng = random.Random(4)
    for _ in range(2):
        offsets, peers = as_graph(random_edges(rng, 4), 4)
        rows = [peers[offsets[node] : offsets[node + 1]] for node in range(4)]
        with freed(world.Create_graph(offsets, peers)) as graph:
            check(graph, graph_origins(rows[graph.rank], rows.__getitem__, graph.rank), len(rows[graph.rank]))


def case_distributed_graphs():
    rng = random.Random(5)
    one_way = [(0, 1, 1), (0, 1, 1), (0, 2, 1), (0, 1, 1), (2, 2, 1), (2, 2, 1)]  # and rank 3 has no edges
    for edges in (one_way, random_edges(rng, 4), random_edges(rng, 4)):
        rows = [[b for a, b, _ in edges if a == node] for node in range(4)]
        sources = [a for a, b, _ in edges if b == world.rank]
        with freed(state(world, edges)) as graph:
            check(graph, graph_origins(sources, rows.__getitem__, graph.rank), len(rows[graph.rank]))


def case_a_graph_of_shifts_keeps_its_null_neighbours():
    with freed(world.Create_cart([4])) as line:
        sides = list(line.Shift(0, 1))
    with freed(world.Create_dist_graph_adjacent(sides, sides, reorder=True)) as graph:
        assert graph.inoutedges == (sides, sides) == MPI.Distgraphcomm(graph).inoutedges
        check(graph, grid_origins([4], [False], graph.rank), 2)


def case_columns_as_derived_types():
    with freed(world.Create_cart([1, 2], [False, True])) as cart:
        if cart:
            field = np.full((3, 4), 100.0 * cart.rank) + np.arange(12).reshape(3, 4)
            expected = field.copy()
            expected[:, [0, 3]] = 100.0 * (1 - cart.rank) + np.arange(12).reshape(3, 4)[:, [2, 1]]
            column = MPI.DOUBLE.Create_vector(3, 1, 4).Commit()
            edges, halos = ([field, [0, 0, 1, 1], [0, 0, *at], [column] * 4] for at in ([8, 16], [0, 24]))
            call(cart, "neighbor_alltoallw", edges, halos)
            column.Free()
            assert np.array_equal(field, expected)


run(globals())
if world.rank == 0:
    print("served by", *sorted(set(served)))
