import subprocess
import sys
from pathlib import Path


def test_a_short_run():
    command = [
        sys.executable,
        Path(__file__).with_name("run.py"),
        "-n",
        "2",
        "--stack",
        "default",
        "--calls",
        "5000",
    ]
    done = subprocess.run([*command, "--timeout", "120"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "5,000 calls right and 0 jobs failed" in done.stdout
