"""Open MPI's numbers and names for collectives and algorithms, and the sizes that its rules compare."""

from mpicoll.schedule import COLLECTIVES

#: The place of a name is its collective id.
COLLECTIVE_NAMES: tuple[str, ...] = tuple(COLLECTIVES)

IGNORE = "ignore"  # algorithm 0 of every collective
NATIVE = "native"  # the MPI library's own collective; it has no number

_FROM_ONE = {
    "allgather": "linear bruck recursive_doubling ring neighbor two_proc sparbit direct-messaging",
    "allgatherv": "default bruck ring neighbor two_proc sparbit",
    "allreduce": "basic_linear nonoverlapping recursive_doubling ring segmented_ring rabenseifner"
    " allgather_reduce",
    "alltoall": "linear pairwise modified_bruck linear_sync two_proc",
    "alltoallv": "basic_linear pairwise",
    "barrier": "linear double_ring recursive_doubling bruck two_proc tree",
    "bcast": "basic_linear chain pipeline split_binary_tree binary_tree binomial knomial scatter_allgather"
    " scatter_allgather_ring",
    "exscan": "linear recursive_doubling",
    "gather": "basic_linear binomial linear_sync",
    "reduce": "linear chain pipeline binary binomial in-order_binary rabenseifner knomial",
    "reduce_scatter": "non-overlapping recursive_halving ring butterfly",
    "reduce_scatter_block": "basic_linear recursive_doubling recursive_halving butterfly",
    "scan": "linear recursive_doubling",
    "scatter": "basic_linear binomial linear_nb",
}

#: For each collective that has algorithms, their names by number, from 1.
ALGORITHMS: dict[str, dict[int, str]] = {
    collective: dict(enumerate(names.split(), 1)) for collective, names in _FROM_ONE.items()
}

#: Algorithms that Open MPI 5.0 does not have yet.
AFTER_5_0 = {("allgather", "direct-messaging"), ("allreduce", "allgather_reduce"), ("reduce", "knomial")}

#: What later versions of Open MPI call an algorithm, and its name here.
ALIASES = {("allgather", "bruck-k-fanout"): "bruck"}


def algorithm_number(collective: str, name: str | None) -> int | None:
    """0 for no algorithm, and None for a name that only mpicoll knows."""
    if name is None:
        return 0
    return next((number for number, known in ALGORITHMS.get(collective, {}).items() if known == name), None)


def is_sizeless(collective: str) -> bool:
    """Whether ranks share no message size, so that rules are looked up at 0 bytes."""
    form = COLLECTIVES[collective]
    return form.neighborhood or collective == "barrier" or (form.displaced and collective != "allgatherv")


def rule_bytes(collective: str, nbytes: int, comm_size: int, item_size: int) -> int:
    """The size by which a call's rule is looked up. `nbytes` is `Call.nbytes`."""
    if collective in ("scan", "exscan"):
        return item_size * comm_size
    if collective == "allgatherv":
        return nbytes // comm_size
    return 0 if is_sizeless(collective) else nbytes
