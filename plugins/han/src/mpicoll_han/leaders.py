"""The allreduce of a segment among the leaders.

A library's Iallreduce may be a reduce and then a bcast, which use a link in one direction at a time.
"""

from mpicoll.schedule import algorithm, phases

#: The name of the leaders' communicator, by which han knows it.
NAME = "mpicoll han leaders"

ALGORITHMS = [algorithm("allreduce", name="rabenseifner")(phases.rabenseifner_allreduce)]
