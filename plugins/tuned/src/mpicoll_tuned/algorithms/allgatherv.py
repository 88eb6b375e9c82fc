"""Allgatherv: allgather's algorithms, on blocks of any sizes."""

from dataclasses import replace

from . import allgather

default = replace(allgather.linear, collective="allgatherv", name="default")
bruck = replace(allgather.bruck, collective="allgatherv")
ring = replace(allgather.ring, collective="allgatherv")
neighbor = replace(allgather.neighbor, collective="allgatherv")
two_proc = replace(allgather.two_proc, collective="allgatherv")
sparbit = replace(allgather.sparbit, collective="allgatherv")
