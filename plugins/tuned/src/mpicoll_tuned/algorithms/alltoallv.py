"""Alltoallv: those of alltoall's algorithms that send each block straight to its rank."""

from mpicoll.schedule import algorithm

from . import alltoall

basic_linear = algorithm("alltoallv", name="basic_linear")(alltoall.linear)
pairwise = algorithm("alltoallv")(alltoall.pairwise)
