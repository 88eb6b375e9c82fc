"""The look-up against a plain restatement of Open MPI's, round trips, and fuzzing."""

import json
import re
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpicoll_tuned.numbering import ALGORITHMS
from mpicoll_tuned.rules import UNBOUNDED, Block, Rule, RulesError, RuleSet, parse, to_text
from mpicoll_tuned.rules.model import DISTRIBUTIONS

COLLECTIVES = ("allgather", "allreduce", "bcast", "alltoallv")
SIZES = (*range(10), 2**31, 2**31 + 1, UNBOUNDED)
RANKS = range(1, 10)

small = st.integers(0, 8)
quick = settings(max_examples=60)


@cache
def blocks_of(collective, format):
    """Any overlaps, gaps and empty ranges, but nothing that the format cannot hold."""
    names = st.sampled_from([None, *ALGORITHMS[collective].values(), *["native"] * (format == "json")])
    sizes = st.sampled_from(SIZES)
    requests = st.none() if format == "classic" else st.none() | small
    rule = st.tuples(names, sizes, sizes, small, small, requests).map(lambda fields: Rule(*fields))
    placed = st.sampled_from(DISTRIBUTIONS if format == "json" else ["any"])
    block = st.tuples(st.lists(rule, max_size=4), small, small | st.just(UNBOUNDED), placed)
    return st.lists(block.map(lambda fields: Block(*fields)), max_size=3)


def rule_sets(format):
    optional = {collective: blocks_of(collective, format) for collective in ("allgather", "alltoallv")}
    return st.fixed_dictionaries({"bcast": blocks_of("bcast", format)}, optional=optional).map(RuleSet)


def answers(rules):
    tables = [
        rules.for_communicator(c, p, placed) for c in COLLECTIVES for p in RANKS for placed in DISTRIBUTIONS
    ]
    found = [table.lookup(size) for table in tables for size in SIZES]
    return [
        (r.algorithm, r.faninout, r.segsize, r.max_requests) if r and r.algorithm else None for r in found
    ]


def scan(entries, value):
    """Stop at the first key above the value, and take the entry before it."""
    chosen = entries[0][1] if entries else None
    for key, entry in entries:
        if key > value:
            break
        chosen = entry
    return chosen


@quick
@given(st.lists(st.tuples(small, st.lists(small, max_size=5)), max_size=4))
def test_the_classic_look_up_is_open_mpi_5s_in_any_order(listed):
    lines, blocks = [f"1 2 {len(listed)}"], []
    for ranks, sizes in listed:
        lines.append(f"{ranks} {len(sizes)}")
        rules = []
        for size in [0, *sizes[1:]][: len(sizes)]:
            lines.append(f"{size} 1 0 0")
            rules.append((size, len(lines)))
        blocks.append((ranks, rules))
    parsed = parse("\n".join(lines))
    expected = {(p, size): scan(scan(blocks, p) or [], size) for p in RANKS for size in SIZES}
    for copy in (parsed, *(parse(to_text(parsed, format)) for format in ("classic", "json"))):
        assert answers(copy) == answers(parsed)
    assert {key: getattr(parsed.query("allreduce", *key), "line", None) for key in expected} == expected
    assert not {warning.line for warning in parsed.warnings} & set(expected.values())


@quick
@given(rule_sets("json"))
def test_the_first_match_wins(rules):
    for collective, blocks in rules.blocks.items():
        for ranks in RANKS:
            fitting = [
                b for b in blocks if b.min_ranks <= ranks <= b.max_ranks and b.distribution != "one-per-node"
            ]
            table = rules.for_communicator(collective, ranks, "single-node")
            for size in SIZES:
                matches = [
                    r for block in fitting[:1] for r in block.rules if r.min_bytes <= size <= r.max_bytes
                ]
                assert table.lookup(size) == next(iter(matches), None)


@pytest.mark.parametrize("format", ["classic", "v2", "json"])
@quick
@given(data=st.data())
def test_round_trips_keep_every_answer(format, data):
    rules = data.draw(rule_sets(format))
    text = to_text(rules, format)
    again = parse(text)
    assert again.format == format
    assert answers(again) == answers(rules)
    if format == "json":
        assert to_text(parse(json.dumps(json.loads(text), indent=1))) == text


SEEDS = (
    "2\n2 1 4 2\n0 3 0 0\n64 4 0 16\n4 1 2 1\n0 1 0 0\n",
    "rule-file-version-2\n1 3 1 4 2\n0 3 0 0 # note\n64 4 0 0 8\n",
    '{"module": "tuned", "_": [1e3, {}], "collectives": {"bcast": [{"comm_size_max": 8,\n'
    '"comm_rank_distribution": "any", "rules": [{"msg_size_min": 4, "alg": "chain", "reqs": 1},]}]}}',
)
PIECES = [*'{}[]:,"\\/#@\n', "/*", "0x", "09", "-1", "21", "9" * 30, '"inf"', '"\\ud800"', "null", "\xb2", ""]


@st.composite
def damaged(draw):
    pieces = re.split(r"(\W)", draw(st.sampled_from(SEEDS)))
    for _ in range(draw(st.integers(1, 3))):
        pieces[draw(st.integers(0, len(pieces) - 1))] = draw(st.sampled_from(PIECES) | st.text(max_size=2))
    return "".join(pieces).encode()


@settings(max_examples=500)
@given(damaged() | st.binary(max_size=20))
def test_any_input_gives_rules_or_an_error_with_a_line_of_the_file(data):
    try:
        rules = parse(data)
    except RulesError as error:
        assert 0 <= error.line <= len(data.splitlines())
        assert str(error).isprintable()
    else:
        assert answers(parse(to_text(rules))) == answers(rules)
