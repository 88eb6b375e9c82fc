"""Building rules, dumping them, and writing them to files."""

import os
import stat

import pytest

from mpicoll_tuned.rules import Block, Rule, RulesError, RuleSet, distribution_of, parse, read, to_text, write

SMALL = Rule("recursive_doubling", max_bytes=4095)
LARGE = Rule("segmented_ring", min_bytes=4096, segsize=1024)


@pytest.fixture
def rules():
    return RuleSet({"allreduce": [Block([SMALL, LARGE], 2, 8), Block([Rule("ring")])], "bcast": [Block([])]})


def test_built_rules_answer_queries(rules):
    assert [rules.query("allreduce", 8, size) for size in (4095, 4096)] == [SMALL, LARGE]
    assert rules.query("allreduce", 9, 0).algorithm == "ring"
    assert rules.for_communicator("allreduce", 8)
    assert not rules.for_communicator("bcast", 8)


def test_a_misspelt_query_is_an_error(rules):
    with pytest.raises(RulesError, match="none of any, single-node"):
        rules.query("allreduce", 8, 0, "single_host")
    with pytest.raises(RulesError, match="did you mean allreduce"):
        rules.query("alreduce", 8, 0)
    with pytest.raises(RulesError, match="did you mean allreduce"):
        rules.dump("alreduce")


def test_dumps_of_a_rule_a_size_a_collective_and_all(rules):
    assert LARGE.dump("allreduce") == "4096 bytes and more: segmented_ring (5), segsize 1024"
    assert rules.dump("allreduce", 4).splitlines() == [
        "allreduce",
        "  2 to 8 ranks",
        "    0 to 4095 bytes: recursive_doubling (3)",
        "    4096 bytes and more: segmented_ring (5), segsize 1024",
    ]
    assert rules.dump("bcast") == "bcast\n  any number of ranks\n    no rules"
    assert rules.dump() == rules.dump("allreduce") + "\n" + rules.dump("bcast")


@pytest.mark.parametrize(
    ("collective", "block", "words"),
    [
        ("alreduce", Block([]), "did you mean allreduce"),
        ("bcast", Block([Rule("ring")]), "bcast has no algorithm 'ring'"),
        ("bcast", Block([Rule("chain", segsize=-1)]), "segsize is -1"),
        ("bcast", Block([Rule("chain", max_bytes=1e6)]), "max_bytes is 1000000.0"),
        ("bcast", Block([], distribution="disjoint"), "none of any, single-node"),
    ],
)
def test_bad_rules_cannot_be_built(collective, block, words):
    rules = RuleSet()
    with pytest.raises(RulesError, match=words):
        rules.add(collective, block)
    assert rules.blocks == {}


@pytest.mark.parametrize(
    ("hosts", "placed"), [([0, 0], "single-node"), ([0, 1, 2], "one-per-node"), ([0, 0, 1], "any")]
)
def test_distributions(hosts, placed):
    assert distribution_of(hosts) == placed


@pytest.mark.parametrize(
    ("block", "format", "words", "left"),
    [
        (Block([Rule("native")]), "v2", "only JSON can name native", None),
        (Block([Rule("pairwise", max_requests=4)]), "classic", "request limit 4", "pairwise"),
        (Block([Rule("pairwise")], distribution="single-node"), "v2", "single-node", "pairwise"),
    ],
)
def test_nothing_is_lost_in_silence(block, format, words, left):
    rules = RuleSet({"alltoall": [block]})
    with pytest.raises(RulesError, match=words):
        to_text(rules, format)
    losses = []
    assert parse(to_text(rules, format, on_loss=losses.append)).query("alltoall", 4, 0).algorithm == left
    assert [words in loss.text for loss in losses] == [True]


def test_the_first_classic_block_keeps_its_listed_size():
    text = to_text(parse("1 2 2  64 1 0 4 0 0  128 1 0 6 0 0"), "classic")
    assert [line.split()[0] for line in text.splitlines() if line.endswith("# ranks")] == ["64", "128"]


def test_what_could_not_be_read_back_is_not_written():
    narrow = [Block([], size, size) for size in range(2, 2000, 2)]
    wide = Block([Rule("ring", size, size) for size in range(1000)])
    with pytest.raises(RulesError, match="16 MiB"):
        to_text(RuleSet({"allreduce": [*narrow, wide]}), "classic")


def test_writing_keeps_links_and_permissions(rules, tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(0o640)
    link.symlink_to(real)
    write(rules, link)
    assert link.is_symlink()
    assert read(real).dump() == rules.dump()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_failed_write_leaves_the_old_file(rules, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "rules.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(RulesError, match="No space left"):
        write(rules, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_dump_shows_what_earlier_rules_and_blocks_leave():
    listed = [Rule("ring", 10, 19), Rule("traff"), Rule("native", 50)]
    blocks = [Block(listed, 2, 8), Block([SMALL], 3, 3), Block([SMALL], 4)]
    sized = Block([Rule("linear", max_bytes=7), Rule("tree", 8)])
    assert RuleSet({"allreduce": blocks, "barrier": [sized]}).dump().splitlines() == [
        "allreduce",
        "  2 to 8 ranks",
        "    10 to 19 bytes: ring (4)",
        "    0 to 9 bytes, 20 bytes and more (out of any number of bytes): traff",
        "    unreachable (out of 50 bytes and more): native",
        "  unreachable (out of 3 ranks)",
        "    unreachable (out of 0 to 4095 bytes): recursive_doubling (3)",
        "  9 ranks and more (out of 4 ranks and more)",
        "    0 to 4095 bytes: recursive_doubling (3)",
        "barrier",
        "  any number of ranks",
        "    0 to 7 bytes: linear (1)",
        "    unreachable (out of 8 bytes and more): tree (6)",
    ]
