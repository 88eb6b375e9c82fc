"""`mpicoll rules`."""

import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mpicoll_tuned.commands.rules import app
from mpicoll_tuned.rules import Block, Rule, RuleSet, read, write

SITE = "rule-file-version-2\n1\n2\n1\n4\n3\n0 0 0 0\n4096 5 2 1024 8\n3000000000 4 0 0\n"
QUERY = "query site --collective allreduce --comm-size 8 --bytes"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("site").write_text(SITE)
    Path("[b]broken").write_text(SITE.replace("4096", "4k"))
    Path("odd").write_text("1 4 1 2 2\n0 1 0 0\n1024 2 0 0\n")
    placed = Block([Rule("native")], distribution="single-node")
    write(RuleSet({"bcast": [placed, Block([Rule("chain")])]}), "ours.json")


def rules(words, status=0):
    result = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_check_counts_and_goes_on_after_an_error():
    Path("site").write_text(SITE.replace("5 2 1024 8", "5 0 1024 0"))  # only options that have an effect
    assert rules("check site") == "site: valid (version 2): 1 collective, 1 block, 3 rules\n"
    said = rules("check [b]broken absent site", status=1).splitlines()
    assert said[0].startswith("[b]broken:8: error: expected a message size, found '4k'")
    assert said[1].startswith("absent: error: cannot read")
    assert said[2].startswith("site: valid")


def test_warnings_fail_only_a_strict_check():
    assert "odd:3: warning: unreachable" in rules("check odd")
    rules("check --strict odd", status=1)
    assert "note: only mpicoll knows native" in rules("check --strict ours.json")


def test_check_warns_of_options_that_cannot_work():
    Path("idle").write_text("2\n2 1\n2 3\n0 4 3 64\n8 4 0 64\n16 5 0 64\n7 1\n2 2\n0 7 1 0\n8 2 1 0\n")
    assert rules("check --strict idle", status=1).splitlines()[:-1] == [
        "idle:4: warning: faninout has no effect on mpicoll's ring for allreduce",
        "idle:4: warning: segsize has no effect on mpicoll's ring for allreduce; "
        "so too in 1 more, down to line 5",
        "idle:9: warning: faninout of bcast: a radix is at least 2, so knomial runs with radix 2, not 1",
    ]


def test_query_says_what_runs_instead():
    write(RuleSet({"allgather": [Block([Rule("two_proc")])]}), "two.json")
    question = "query two.json --collective allgather --bytes 8 --comm-size"
    assert "two_proc needs exactly two ranks, so bruck runs instead" in rules(f"{question} 3")
    assert "instead" not in rules(f"{question} 2")


def test_query_prints_the_algorithm_its_settings_and_its_line():
    assert rules(f"{QUERY} 4k").splitlines() == [
        "algorithm    segmented_ring (5)",
        "faninout     2",
        "segsize      1024",
        "max_requests 8",
        "rule         site:8, for 4096 to 2999999999 bytes on any number of ranks (listed as 4)",
    ]
    assert "ignore (0)" in rules(f"{QUERY} 4095")
    assert " ring (4)" in rules(f"{QUERY} 3g")
    assert "no rule matches" in rules("query site --collective Barrier --comm-size 8")
    assert "basic_linear" in rules("query odd --collective 4 --comm-size 8 --bytes 2048")


def test_query_shows_each_placement_where_they_differ():
    question = "query ours.json --collective bcast --comm-size 8 --bytes 0"
    said = rules(question)
    assert "single-node:\n  algorithm    native" in said
    assert "mixed:\n  algorithm    chain" in said
    assert "native" not in rules(f"{question} --distribution one-per-node")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"{QUERY} lots", "not a number of bytes"),
        ("query site --collective bcast --comm-size 8", "looked up by message size"),
        ("dump site --collective alreduce", "did you mean allreduce?"),
        ("convert site -o ./site", "the input file"),
    ],
)
def test_bad_arguments(words, cause):
    assert cause in rules(words, status=2)


def test_dump():
    assert rules("dump site") == read("site").dump() + "\n"
    assert rules("dump site --collective bcast") == "no rules\n"


def test_convert_there_and_back():
    rules("convert site -o site.json")
    rules("convert site.json back")
    assert [read(name).format for name in ("site.json", "back")] == ["json", "v2"]
    assert rules("convert back") == rules("convert site") == Path("site.json").read_text()


def test_convert_loses_something_only_when_told_to():
    assert "site:8: error: " in rules("convert site -o old --to classic", status=1)
    assert not Path("old").exists()
    assert "site:8: warning: " in rules("convert site -o old --to classic --lossy")
    assert read("old").query("allreduce", 8, 4096).max_requests is None


def test_the_installed_command_needs_no_mpi():
    program = "import sys; sys.modules['mpi4py'] = None; from mpicoll.cli.main import main; main()"
    write(RuleSet({"allreduce": [Block([Rule("double_binary_tree")])]}), "site")

    def run(words):
        command = [sys.executable, "-c", program, "rules", *words.split()]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert "double_binary_tree" in run(f"{QUERY} 8").stdout
    broken = run("dump [b]broken")
    assert broken.returncode == 1
    assert broken.stderr.startswith("mpicoll: error: [b]broken:8: expected")
