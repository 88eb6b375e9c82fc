"""Alltoallv: those of alltoall's algorithms that send each block straight to its rank."""

from dataclasses import replace

from . import alltoall

basic_linear = replace(alltoall.linear, collective="alltoallv", name="basic_linear")
pairwise = replace(alltoall.pairwise, collective="alltoallv")
