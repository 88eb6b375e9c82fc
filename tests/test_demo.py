import sys
from pathlib import Path

from mpicoll import jobs

DEMO = Path(__file__).parents[1] / "examples/demo.py"


def test_the_demo_gives_the_same_answer_both_times():
    done = jobs.run(
        jobs.Job([sys.executable, str(DEMO), "--steps=20"], jobs.isolated_environment()), timeout=120
    )
    assert done.returncode == 0, done.stderr
    first, second = (line for line in done.stdout.splitlines() if line.startswith("norm of the weights"))
    assert first == second
    assert float(first.split()[-1]) > 0
    assert "allreduce" in done.stdout.partition("Who serves each slot")[2]
