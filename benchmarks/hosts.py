"""Collectives on 2 hosts of 2 ranks with a rate-limited link, beside the MPI library's own.

The hosts are network namespaces, so this needs root. For the options: python benchmarks/hosts.py --help
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from mpicoll import jobs
from mpicoll.bench import Plan, Report, Result, format_size, parse_sizes

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.hosts import Unavailable, hosts

RATE = "10gbit"
SIZES = "1m:64m"

ON_RANKS = """
import json, sys
from pathlib import Path
from mpi4py import MPI
from mpicoll.bench import Plan, Report, session

job, *results = session.in_this_job(Plan(**json.loads(sys.argv[1])))
if MPI.COMM_WORLD.rank == 0:
    Report(job, results).write_json(Path(sys.argv[2]))
"""


def measure(
    plan: Plan | None = None,
    rate: str = RATE,
    mca: Mapping[str, object] | None = None,
    timeout: float = 1800,
) -> Report:
    """By default, Allreduce from 1 MiB up. Raises `Unavailable` where such hosts cannot be made."""
    plan = plan or Plan(sizes=parse_sizes(SIZES))
    with hosts([2, 2], rate) as made:
        program, figures = made.folder / "measure.py", made.folder / "figures.json"
        program.write_text(ON_RANKS, encoding="utf-8")
        job = made.prepare(["-m", "mpicoll", str(program), json.dumps(asdict(plan)), str(figures)], mca=mca)
        if status := jobs.run(job, timeout=timeout, capture=False).returncode:
            raise jobs.JobError(f"the job ended with status {status}")
        document = json.loads(figures.read_text(encoding="utf-8"))
    return Report(document["job"] | {"link": rate}, list(map(Result.from_row, document["results"])))


def main(
    collectives: Annotated[list[str] | None, typer.Argument(help="Default: allreduce")] = None,
    sizes: Annotated[str, typer.Option(help="Such as 8,64k or 1m:64m")] = SIZES,
    rate: Annotated[str, typer.Option(help="Of each host's link, as tc spells it")] = RATE,
    seconds: Annotated[float, typer.Option(help="For each cell")] = 0.3,
    mca: Annotated[
        list[str] | None, typer.Option(help="NAME=VALUE; with coll_han_priority=35, han serves all")
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Save the results here")] = None,
) -> None:
    """Measure collectives across two hosts made of network namespaces."""
    try:
        plan = Plan(collectives or ["allreduce"], parse_sizes(sizes), seconds=seconds)
        plan.cells(ranks=4)  # finds a misspelt name before any job starts
        report = measure(plan, rate, dict(setting.partition("=")[::2] for setting in mca or ()))
    except (Unavailable, ValueError, jobs.JobError) as error:
        sys.exit(f"error: {error}")
    crowded = ", oversubscribed" if report.job["oversubscribed"] else ""
    title = f"{report.job['library']}, 2 hosts of 2 ranks at {rate}{crowded}"
    table = Table("Call", "Size", "Served by", "mpicoll, ms", "Library, ms", "Ratio", title=title)
    for result in report.results:
        cell, times = result.cell, (f"{1e3 * each:.3f}" for each in (result.seconds, result.library_seconds))
        ratio = f"{result.ratio:.2f}" if result.right else "WRONG"
        table.add_row(cell.method, format_size(cell.size), result.served_by, *times, ratio)
    table.caption = f"geometric mean {report.geometric_mean:.2f}, worst {report.worst.ratio:.2f}"
    Console(markup=False).print(table)
    if json_file:
        report.write_json(json_file)
    if not all(result.right for result in report.results):
        sys.exit("error: mpicoll gave a wrong result")


if __name__ == "__main__":
    typer.run(main)
