"""Run train.py on the MPI library alone and then, unchanged, on mpicoll; compare answers and times."""

import argparse
import json
import os
import sys
import textwrap
from pathlib import Path

from mpicoll import jobs

PROGRAM = Path(__file__).with_name("train.py")
ASK_PROVIDERS = """
import json, mpicoll
from mpi4py import MPI
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps(mpicoll.providers(MPI.COMM_WORLD)))
"""


def run(ranks, *python_args):
    one_thread = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
    return "".join(jobs.lines(jobs.prepare(ranks, python_args, env=one_thread, one_host=True)))


def train(ranks, steps, *launcher):
    print(f"\n$ mpiexec -n {ranks} python", *launcher, os.path.relpath(PROGRAM), flush=True)
    printed = run(ranks, *launcher, str(PROGRAM), f"--steps={steps}")
    print(printed, end="")
    return dict(line.split(": ", 1) for line in printed.splitlines() if ": " in line)


def show_providers(ranks):
    slots = {}
    for slot, component in json.loads(run(ranks, "-m", "mpicoll", "-c", ASK_PROVIDERS)).items():
        slots.setdefault(component, []).append(slot)
    print("\nWho serves each slot:")
    for component, names in slots.items():
        print(
            textwrap.fill(" ".join(names), 100, initial_indent=f"  {component:8}", subsequent_indent=" " * 10)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--ranks", type=int, default=2)
    parser.add_argument("--steps", type=int, default=4000)
    options = parser.parse_args()

    stock = train(options.ranks, options.steps)
    ours = train(options.ranks, options.steps, "-m", "mpicoll")
    show_providers(options.ranks)

    if any(ours[name] != stock[name] for name in stock if not name.startswith("seconds")):
        sys.exit("\nThe answers differ.")
    allreduce, training = (
        float(stock[name]) / float(ours[name]) for name in ("seconds in Allreduce", "seconds of training")
    )
    note = " (more ranks than cores)" if options.ranks > (os.cpu_count() or 1) else ""
    print(f"\nThe same answer. Speed on mpicoll{note}: Allreduce {allreduce:.2f}x, training {training:.2f}x.")


if __name__ == "__main__":
    try:
        main()
    except jobs.JobError as error:
        sys.exit(f"error: {error}")
