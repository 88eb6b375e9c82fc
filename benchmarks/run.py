"""Measures every row of docs/performance.md on this environment's MPI library, into a JSON file."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import hosts
import typer
from rich.progress import Progress

from mpicoll import jobs
from mpicoll.bench import Plan, Report, parse_sizes, session


class Row(NamedTuple):
    title: str
    target: tuple[float, float] | None  # for the geometric mean and the worst cell
    plans: list[Plan]
    ranks: tuple[int, ...] = (2,)
    link: str = ""  # the rate between two hosts of two ranks, instead of `ranks`
    coll: str = ""


def plan(collectives: str, sizes: str = "", **options) -> Plan:
    return Plan(collectives.split(), parse_sizes(sizes) if sizes else (), seconds=0.12, **options)


SOME = "8,1544,32k,1m,8m"
FOUR = "bcast gather allgather allreduce"
FORMS = [
    {"form": "spec"},
    {"in_place": True},
    {"dtypes": ["float32", "int32", "int64"]},
    {"vary_count": True},
]
ROWS = {
    "allreduce": Row("Allreduce", (2, 1.2), [replace(plan("allreduce"), seconds=0.3)]),
    "eight": Row(
        "Barrier, Allreduce, Reduce, Bcast, Gather, Allgather, Alltoall, Reduce_scatter_block",
        (2, 0.9),
        [plan("barrier allreduce reduce bcast gather allgather alltoall reduce_scatter_block")],
    ),
    "tuned": Row(
        "Allreduce, Bcast, Allgather, Alltoall with `coll=tuned,basic,self`",
        (1.2, 0.8),
        [plan("allreduce bcast allgather alltoall")],
        coll="tuned,basic,self",
    ),
    "nonblocking": Row("Iallreduce, waited for at once", (1, 0.6), [plan("iallreduce")]),
    "crowded": Row(
        "Allreduce and Barrier on 4 and 8 ranks (oversubscribed)",
        (2, 0.9),
        [plan("barrier allreduce", "8,392,8k,98312,2m,6291464,64m")],
        ranks=(4, 8),
    ),
    "hosts": Row(
        "Allreduce from 1 MiB on 2 hosts of 2 ranks, at 10 Gbit/s (oversubscribed)",
        (1.2, 0.9),
        [plan("allreduce", "1m,1572872,6291464,16m,64m")],
        link="10gbit",
    ),
    "slow-link": Row(
        "The same at 1 Gbit/s, up to 6 MiB",
        (1.2, 0.9),
        [plan("allreduce", "1m,1572872,6291464")],
        link="1gbit",
    ),
    "forms": Row(
        "Allreduce with `[buf, MPI.DOUBLE]`, IN_PLACE, float32, integers, changing counts",
        None,
        [plan("allreduce", SOME, **form) for form in FORMS],
    ),
    "others": Row(
        "Scatter, Scan, Exscan, Reduce_scatter and the vector forms",
        None,
        [plan("scatter scan exscan reduce_scatter gatherv scatterv allgatherv alltoallv alltoallw", SOME)],
    ),
    "arrays": Row(
        "`bcast`, `gather`, `allgather`, `allreduce` of a 30 MB array",
        (3, 2),
        [plan(FOUR, "30000000", form="object")],
    ),
    "numbers": Row("The same, of a number", (0.8, 0.8), [plan(FOUR, "8", form="object")]),
}


def measure(row: Row) -> list[dict]:
    reports = []
    for each in row.plans:
        if row.link:
            reports.append(hosts.measure(each, row.link))
        for ranks in () if row.link else row.ranks:
            job, *results = session.in_new_job(each, ranks, {"coll": row.coll})
            reports.append(Report(job, results))
    cells = [result.as_row() | {"ranks": r.job["ranks"]} for r in reports for result in r.results]
    if wrong := [cell for cell in cells if not cell["right"]]:
        sys.exit(f"error: mpicoll gave a wrong result: {wrong[0]}")
    return cells


def overheads() -> dict:
    """The median of three jobs."""
    job = jobs.prepare(2, ["-m", "mpi4py", str(Path(__file__).with_name("overheads.py"))], one_host=True)
    runs = [json.loads("".join(jobs.lines(job))) for _ in range(3)]
    return {name: sorted(run[name] for run in runs)[1] for name in runs[0]}


def main(
    output: Path,
    only: Annotated[list[str] | None, typer.Option(help=f"Redo just: {', '.join(ROWS)}, overheads")] = None,
) -> None:
    """Run it with nothing else on the machine."""
    figures = json.loads(output.read_text()) if only and output.exists() else {}
    output.parent.mkdir(parents=True, exist_ok=True)
    with Progress(auto_refresh=False) as progress:
        for name in progress.track(only or [*ROWS, "overheads"], description=output.stem):
            try:
                figures[name] = overheads() if name == "overheads" else measure(ROWS[name])
            except hosts.Unavailable as reason:
                progress.console.print(f"leaving out the row {name}: {reason}", markup=False)
            output.write_text(json.dumps(figures))


if __name__ == "__main__":
    typer.run(main)
