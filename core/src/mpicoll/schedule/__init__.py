"""Describing an algorithm. Nothing here imports MPI."""

from . import phases, trees
from .algorithm import COMMUTATIVE, EVEN_SIZE, POWER_OF_TWO, TWO_RANKS, Algorithm, Need, algorithm
from .builder import Schedule
from .collectives import COLLECTIVES, Order, Shape
from .regions import Blocks, Region, ScheduleError
from .trees import Tree

__all__ = [
    "COLLECTIVES",
    "COMMUTATIVE",
    "EVEN_SIZE",
    "POWER_OF_TWO",
    "TWO_RANKS",
    "Algorithm",
    "Blocks",
    "Need",
    "Order",
    "Region",
    "Schedule",
    "ScheduleError",
    "Shape",
    "Tree",
    "algorithm",
    "phases",
    "trees",
]
