"""What an algorithm costs: counts read from its programs, and a time predicted from them.

The model is Hockney's. A message of n bytes takes `latency + n / bandwidth`, and starts once both ends have
posted it. A rank sends one message at a time and receives one at a time, while it computes. A pipeline takes
as long as its first segment, plus the time that the busiest rank spends on the others.
"""

from __future__ import annotations

import heapq
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from math import ceil, inf
from random import Random
from statistics import fmean, median_low
from typing import NamedTuple

from .algorithm import Algorithm
from .collectives import COLLECTIVES
from .program import EVERYTHING, TO_INBOX, Opcode, Program, Step
from .proof.cases import Case
from .regions import BLOCK

SEND, RECV, WAIT, COPY, REDUCE, PIPELINE = Opcode

#: Algorithms with more pieces to send and receive than this in all are judged from a sample of their ranks.
MOST_SIMULATED = 41_000


class Model(NamedTuple):
    latency: float = 2e-6  # seconds a message
    bandwidth: float = 10e9  # bytes a second
    compute: float = 20e9  # bytes reduced or copied a second


_STEPS = Model(1, inf, inf)


class Transfer(NamedTuple):
    """A message of the first segment, placed in steps."""

    source: int
    to: int
    step: int
    nbytes: float  # of all segments
    folded: bool  # whether the receiver combines it with what it has


class Cost(NamedTuple):
    steps: int  # messages on the longest path, for one segment
    messages: int  # of all ranks
    sent: float  # bytes; this and the next two are each the most of any rank
    received: float
    reduced: float
    seconds: float  # predicted
    sampled: bool  # then `steps`, `messages` and `seconds` are estimates, and there are no `transfers`
    transfers: list[Transfer]


class _Work(NamedTuple):
    """An instruction, with its bytes in the first segment and in all."""

    step: Step
    first: float
    total: float
    segments: int = 1
    ends_pipeline: bool = False
    folded: bool = False


def cost(algorithm: Algorithm, case: Case, nbytes: int, model: Model) -> Cost:
    """`nbytes` is the vector of a bcast or a reduction, or else all of a rank's blocks together."""
    form, size = COLLECTIVES[algorithm.collective], len(case.shapes)
    blocks = len(case.shapes[0].sources) if form.neighborhood else size
    scale = nbytes / BLOCK / (blocks if form.splits_input or form.splits_result else 1)
    programs = _programs(algorithm, case)
    work = {rank: list(_measure(program, scale)) for rank, program in programs.items()}
    sampled = len(programs) < size

    def most(opcode: Opcode) -> float:
        return max(sum(w.total for w in each if w.step.opcode is opcode) for each in work.values())

    messages = {rank: sum(w.segments for w in each if w.step.opcode is SEND) for rank, each in work.items()}
    at_root = messages.pop(case.root)
    steps = _Timeline(case, work, _STEPS, pipelined=False)
    return Cost(
        round(steps.end),
        at_root + round(fmean(messages.values() or [0]) * (size - 1)),
        most(SEND),
        most(RECV),
        most(REDUCE),
        _Timeline(case, work, model, pipelined=True).end,
        sampled,
        steps.transfers,
    )


def _programs(algorithm: Algorithm, case: Case) -> dict[int, Program]:
    """All ranks' programs. Where those are long, ranks move in step with one another, and a few will do."""
    size, name = len(case.shapes), algorithm.collective
    # With equal blocks a vector form costs what the plain one does, whose programs are far shorter.
    plain = name[:-1] if COLLECTIVES[name].displaced else name
    programs: dict[int, Program] = {}

    def weight(rank: int) -> int:
        if rank not in programs:
            programs[rank] = algorithm.build(case.shapes[rank]._replace(collective=plain))
        return sum(len(step.spans) or 1 for step in programs[rank].steps if step.opcode in (SEND, RECV))

    typical = median_low(map(weight, (case.root, size // 3, size - 1)))
    if typical * size <= MOST_SIMULATED or typical <= 10:
        ranks: Iterable[int] = range(size)
    else:
        ranks = Random(size).sample(range(size), min(size, MOST_SIMULATED // 16 // typical))
    for rank in ranks:
        weight(rank)
    return programs


def _measure(program: Program, scale: float) -> Iterator[_Work]:
    segment, last = inf, -1
    folds = {(step.line, step.slot) for step in program.steps if step.opcode is REDUCE}
    for index, step in enumerate(program.steps):
        if step.opcode is PIPELINE:
            segment, last = step.limit, index + step.skip
            continue
        spans = step.spans if step.opcode in (SEND, RECV) else step.spans[-1:]
        total = sum(hi - lo for _, lo, hi in spans) * scale
        if step.skip or step.limit < EVERYTHING:
            total = max(0, min(total - step.skip, step.limit))
        segment = segment if index <= last else inf
        folded = bool(step.flags & TO_INBOX) or (step.line, step.slot) in folds
        yield _Work(step, min(total, segment), total, max(1, ceil(total / segment)), index == last, folded)


@dataclass(eq=False, slots=True)
class _End:
    """One end of a message."""

    rank: int
    work: _Work
    posted: float
    turn: int  # how many its rank had posted in that direction before
    finished: float | None = None
    awaited: bool = False


class _Timeline:
    """Plays the programs. In a sample each rank plays alone, as if its peers were always ready."""

    def __init__(self, case: Case, work: Mapping[int, list[_Work]], model: Model, pipelined: bool) -> None:
        self.end = 0.0
        self.transfers: list[Transfer] = []
        self._case, self._work, self._model = case, work, model
        self._alone = len(work) < len(case.shapes)
        self._tails = self._later_segments() if pipelined else defaultdict(float)
        self._free: dict[tuple[int, Opcode], float] = defaultdict(float)
        self._unmatched: dict[tuple[int, int], deque[_End]] = defaultdict(deque)
        self._order = count()
        # At any one time, ranks resume and post first; then ports go to messages in their senders' order.
        self._events: list[tuple[float, list[int], int, int | tuple[_End, ...]]] = []
        ranks = {rank: self._play(rank) for rank in work}
        for rank in ranks:
            self._at(0, rank)
        while self._events:
            now, _, _, event = heapq.heappop(self._events)
            if not isinstance(event, int):
                self._transfer(now, event)
            elif next(ranks[event], True):
                del ranks[event]
        if ranks:
            raise ValueError(f"rank {min(ranks)} never finishes")

    def _at(self, time: float, event: int | tuple[_End, ...]) -> None:
        turns = [] if isinstance(event, int) else [end.turn for end in event]
        heapq.heappush(self._events, (time, turns, next(self._order), event))

    def _play(self, rank: int) -> Iterator[None]:
        now, pipelines, turns = 0.0, count(), (count(), count())
        slots: dict[int, _End] = {}
        remote, own = self._case.peer_group(rank), self._case.own_group(rank)
        for work in self._work[rank]:
            step = work.step
            if step.opcode is WAIT:
                end = slots[step.slot]
                if end.finished is None:
                    end.awaited = True
                    yield
                now = max(now, end.finished or 0)
            elif step.opcode is COPY or step.opcode is REDUCE:
                now += work.first / self._model.compute
            else:
                end = slots[step.slot] = _End(rank, work, now, next(turns[step.opcode]))
                self._post(
                    end, remote[step.peer] if step.peer < len(remote) else own[step.peer - len(remote)]
                )
            if work.ends_pipeline:
                now += self._tails[next(pipelines)]
        self.end = max(self.end, now)

    def _post(self, end: _End, peer: int) -> None:
        sends = end.work.step.opcode is SEND
        queue = self._unmatched[(end.rank, peer) if sends else (peer, end.rank)]
        if self._alone:
            self._at(end.posted, (end,))
        elif queue and queue[0].work.step.opcode is not end.work.step.opcode:
            other = queue.popleft()
            ends = (end, other) if sends else (other, end)
            self._at(max(end.posted, other.posted), ends)
        else:
            queue.append(end)

    def _transfer(self, ready: float, ends: tuple[_End, ...]) -> None:
        ports = [(end.rank, end.work.step.opcode) for end in ends]
        start = max(ready, *map(self._free.__getitem__, ports))
        finished = start + self._model.latency + ends[0].work.first / self._model.bandwidth
        for end, port in zip(ends, ports):
            end.finished = self._free[port] = finished
            if end.awaited:
                self._at(finished, end.rank)
        if self._model is _STEPS and not self._alone:
            sender, receiver = ends
            self.transfers.append(
                Transfer(sender.rank, receiver.rank, round(start), sender.work.total, receiver.work.folded)
            )

    def _later_segments(self) -> dict[int, float]:
        """For each pipeline in turn: the longest that any port or processor spends past segment one."""
        longest: dict[int, float] = defaultdict(float)
        latency, bandwidth, compute = self._model
        for each in self._work.values():
            pipeline, busy = 0, [0.0, 0.0, 0.0]
            for step, first, total, segments, ends_pipeline, _ in each:
                if step.opcode in (SEND, RECV):
                    busy[step.opcode] += (segments - 1) * latency + (total - first) / bandwidth
                else:
                    busy[2] += (total - first) / compute
                if ends_pipeline:
                    longest[pipeline] = max(longest[pipeline], *busy)
                    pipeline, busy = pipeline + 1, [0.0, 0.0, 0.0]
        return longest
