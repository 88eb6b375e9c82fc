"""`mpicoll tune --profile`."""

import json

import pytest

from mpicoll import SettingError
from mpicoll_tuned.tuner.plan import Plan, Question
from mpicoll_tuned.tuner.profile import Profile


def entry(collective, low, mean, *, ranks=2, calls=1, seconds=1.0, **more):
    bounds = {"min_bytes": low, "max_bytes": low and 2 * low - 1, "mean_bytes": mean}
    return (
        {"collective": collective, "comm_size": ranks, "calls": calls, "seconds": {"mean": seconds}}
        | bounds
        | more
    )


def profile(*entries, **more):
    return json.dumps({"format": "mpicoll-profile", "version": 1, "entries": entries} | more, indent=1)


CALLS = profile(
    entry("allreduce", 1024, 1024, calls=3),
    entry("allreduce", 1024, 2040, component="sm"),
    entry("allgatherv", 64, 96),
    entry("alltoallv", None, 4000),
    entry("barrier", 0, 0),
    entry("bcast", 0, 0),
    entry("bcast", None, 8, remote_size=2),
    entry("gatherv", None, 8),
    entry("reduce", 8, 8, ranks=1),
    entry("scatter", 32, 36, ranks=3, seconds=9.0),
)


def test_only_the_calls_in_the_profile_are_tuned(tmp_path):
    path = tmp_path / "profile.json"
    path.write_text(CALLS, encoding="utf-8-sig", newline="\r\n")
    calls = Profile(str(path))
    assert calls.comm_sizes == [3, 2]
    assert Plan(calls.spans(2)).questions(2) == [
        Question("allgatherv", [96], 32, 63),
        Question("allreduce", [1272], 1024, 2047),
        Question("alltoallv", [4000]),
        Question("barrier", [0]),
    ]
    assert Plan(calls.spans(3)).questions(3) == [Question("scatter", [48], 32, 63)]
    assert list(Profile(str(path), ["barrier"]).spans(2)) == ["barrier"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CALLS, "its calls are on 2, 3 ranks, not on 4"),
        (profile(), "no calls that can be tuned"),
        (profile(version=2), "version 2 of the profile is newer"),
        (profile(version=None), 'no number "version"'),
        (profile(entries=None), 'no list of "entries"'),
        (profile(entry("bcast", 8, 8), 7), 'entry 2 names no "collective"'),
        (profile(entry("bcast", 8, float("nan"))), 'entry 1 has no number "mean_bytes"'),
        ('{"collectives": {}}', "no profile"),
        (CALLS[:50], "a profile is JSON"),
        ("[" * 100_000, "a profile is JSON"),
    ],
    ids=range(10),
)
def test_a_profile_that_is_no_use_is_refused(tmp_path, text, cause):
    path = tmp_path / "profile.json"
    path.write_text(text)
    with pytest.raises(SettingError, match=cause):
        Profile(str(path)).spans(4)
