"""Prints algorithms.md from the schedules themselves: python docs/algorithms.py > docs/algorithms.md"""

import inspect
import sys

from mpicoll import catalog
from mpicoll.schedule import COLLECTIVES, Algorithm
from mpicoll.schedule.cost import Model, cost
from mpicoll.schedule.proof.cases import typical_case

COMPONENTS = ("basic", "spacc", "tuned", "inter")
RANKS = (2, 16, 24)
NBYTES = 3 << 20

INTRODUCTION = f"""\
# Algorithms

These are the shipped algorithms that are schedules, all [proved](plugins.md#proving) by `mpicoll verify`.
sm, han and native have none of their own to list. `python docs/algorithms.py` writes this page, with the
counts that [`mpicoll explain`](plugins.md#costs-and-pictures) gives.

Each figure is for {" / ".join(map(str, RANKS))} ranks, with root 0 and the default options.
A dash marks a rank count that the algorithm declines. p is the number of ranks, and p' the largest power of
two up to it. n is the vector of a broadcast or reduction, and else a block for each rank.

| Column | Meaning |
|---|---|
| Steps | if a rank sends one message and receives one at a time; in a pipeline, for one segment |
| Messages | of all ranks together, when n is {NBYTES >> 20} MiB |
| Bytes | the most that any rank sends or receives, in multiples of n |
| Needs | other calls go to another algorithm; under `coll_base_associative=0`, to a *serial* one |
"""


def row(component: str, algorithm: Algorithm) -> str:
    cases = [typical_case(algorithm, size) for size in RANKS]
    costs = [None if algorithm.lacks(c.shapes[0]) else cost(algorithm, c, NBYTES, Model()) for c in cases]
    figures = [
        [str(c.steps), str(c.messages), f"{max(c.sent, c.received) / NBYTES:.3g}"] if c else ["-"] * 3
        for c in costs
    ]
    needs = ["two groups"] * algorithm.inter + [need.what for need in algorithm.needs]
    serial = " (serial)" * (algorithm.serial and COLLECTIVES[algorithm.collective].reduces)
    summary = " ".join((inspect.getdoc(algorithm.function) or "").split("\n\n")[0].split())
    cells = [
        component,
        f"`{algorithm.name}`{serial}",
        *map(" / ".join, zip(*figures)),
        ", ".join(needs),
        summary,
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page() -> str:
    lines = [INTRODUCTION]
    for collective in COLLECTIVES:
        lines += [
            f"## {collective}\n",
            "| Component | Algorithm | Steps | Messages | Bytes | Needs | Method |",
        ]
        lines += ["|---|---|--:|--:|--:|---|---|"]
        lines += [row(c, a) for c in COMPONENTS for a in catalog.algorithms(c) if a.collective == collective]
        lines += [""]
    return "\n".join(lines)


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
