"""The settings of the sm component."""

from mpicoll import Param, output

priority = Param("coll_sm_priority", 50, "Priority of the sm component")
lanes = Param(
    "coll_sm_lanes",
    32,
    "How many communicators of a process may use shared memory at once, at about 0.5 MiB each",
    minimum=1,
    maximum=4096,
)
single_copy = Param(
    "coll_sm_single_copy",
    True,
    "Whether large messages may go straight from one process to another, where the system allows it",
)
tree_degree = Param(
    "coll_sm_tree_degree",
    8,
    "Up to this many ranks hear from each other directly; more form a tree of this degree",
    minimum=2,
    maximum=1024,
)

log = output("coll_sm")
