"""Allgatherv: allgather's algorithms, on blocks of any sizes."""

from mpicoll.schedule import algorithm

from . import allgather

default = algorithm("allgatherv", name="default")(allgather.linear)
bruck = algorithm("allgatherv")(allgather.bruck)
ring = algorithm("allgatherv")(allgather.ring)
neighbor = algorithm("allgatherv")(allgather.neighbor)
two_proc = algorithm("allgatherv")(allgather.two_proc)
sparbit = algorithm("allgatherv")(allgather.sparbit)
