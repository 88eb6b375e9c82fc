"""The settings of the inter component."""

from mpicoll import Param

priority = Param("coll_inter_priority", 40, "Priority of the inter component")
crossover = Param(
    "coll_inter_crossover",
    256 << 10,
    "Bytes from which a blocking call uses each group's own collectives; smaller ones are faster as trees",
    minimum=0,
)
max_communicators = Param(
    "coll_inter_max_communicators",
    64,
    "Intercommunicators of a process that may have a local communicator at once; more do without",
    minimum=0,
)
