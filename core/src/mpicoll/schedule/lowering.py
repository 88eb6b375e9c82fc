"""From an author's steps to a program: works out what must wait for what, and which copies need not exist."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple

from .builder import Action
from .program import BEFORE_OVERWRITE, TO_INBOX, Line, Opcode, Program, Step
from .regions import (
    ABSENT,
    FIRST_SCRATCH,
    INBOX,
    INPUT,
    RESULT,
    Region,
    ScheduleError,
    Span,
    by_block,
    pair_up,
)


@dataclass(eq=False)
class _Transfer:
    """A message in flight, and the folding that follows its arrival."""

    slot: int
    signal: bool = False
    done: bool = False
    readers: Sequence[_Transfer] = ()  # sends that must finish before the folds
    folds: Sequence[Step] = ()


@dataclass(eq=False)
class _Atom:
    """A stretch of a buffer that every step takes whole or not at all."""

    span: Span
    stand_in: Span | None = None  # the piece of input that it is a copy of, not yet made
    writer: _Transfer | None = None
    readers: list[list[_Transfer]] = field(default_factory=list)


class _FanOut(NamedTuple):
    source: tuple[Span, ...]
    spans: tuple[Span, ...]
    transfers: list[_Transfer]


def lower(actions: Sequence[Action], rulers: Sequence[int], displaced: bool) -> Program:
    """`rulers` says whose block sizes each buffer has; `displaced` that the caller's blocks may lie apart."""
    lowering = _Lowering(actions, displaced)
    for index, action in enumerate(actions):
        lowering.line = action.line
        if action.verb != "send":
            lowering.fan_out = None
        try:
            if action.verb == "pipeline":
                lowering.pipeline(action, actions[index + 1 :])
            else:
                getattr(lowering, action.verb)(action)
        except ScheduleError as error:
            raise ScheduleError("{}:{}: {}".format(*action.line, error)) from None
    return _allocate(lowering.finish(), lowering.slots, rulers)


class _Lowering:
    def __init__(self, actions: Sequence[Action], displaced: bool) -> None:
        cuts: dict[int, set[int]] = defaultdict(set)
        for action in actions:
            for buffer, lo, hi in action.source + action.target:
                cuts[buffer].update((lo, hi))
        ordered = {buffer: sorted(points) for buffer, points in cuts.items() if buffer != INPUT}
        self.index = {buffer: {at: i for i, at in enumerate(points)} for buffer, points in ordered.items()}
        self.table = {b: [_Atom(Span(b, *ends)) for ends in pairwise(at)] for b, at in ordered.items()}
        self.displaced = displaced
        self.steps: list[Step] = []
        self.in_flight: dict[_Transfer, None] = {}
        self.free_slots: list[int] = []
        self.slots = 0
        self.fan_out: _FanOut | None = None
        self.pipeline_start: int | None = None
        self.line: Line = ("", 0)

    # One method for each verb of an Action.

    def send(self, action: Action) -> None:
        # Sends of one region in a row share their bookkeeping: a flat tree's root would else take p^2 time.
        if self.fan_out is None or self.fan_out.source != action.source:
            if len(action.source) == 1 and len(self.read(action.source)) > 1:
                self.make_copies(self.atoms(action.source))  # cheaper than packing all of the message
            self.fan_out = _FanOut(action.source, tuple(self.contiguous(self.read(action.source))), [])
            for atom in self.atoms(action.source):
                if atom.stand_in is None:
                    atom.readers.append(self.fan_out.transfers)
        self.fan_out.transfers.extend(self.start(Opcode.SEND, action, self.fan_out.spans))

    def recv(self, action: Action) -> None:
        atoms = self.overwrite(action.target)
        *first, last = self.start(Opcode.RECV, action, self.contiguous(action.target))
        self.settle(*first)
        last.signal = not action.target
        for atom in atoms:
            atom.writer = last

    def recv_reduce(self, action: Action) -> None:
        ours = Region(self.read(action.target))
        atoms = list(self.writable(action.target))
        # A target that is still a copy to be made is free memory: the message can land right there.
        direct = len(action.target) == 1 and all(atom.stand_in for atom in atoms)
        (transfer,) = self.start(Opcode.RECV, action, action.target, 0 if direct else TO_INBOX)
        transfer.readers = [reader for atom in atoms for reader in chain(*atom.readers)]
        transfer.folds = folds = []
        for mine, target in pair_up(ours, Region(action.target)):
            theirs = target if direct else target._replace(buffer=INBOX)
            operands = (theirs, mine) if action.source_first else (mine, theirs)
            folds += self.local(Opcode.REDUCE, *operands, target, slot=transfer.slot)
        for atom in atoms:
            atom.stand_in, atom.writer, atom.readers = None, transfer, []

    def copy(self, action: Action) -> None:
        sources = self.read(action.source)
        atoms = self.overwrite(action.target)
        if len(sources) == 1 and sources[0].buffer == INPUT:
            shift = sources[0].lo - action.target[0].lo
            for atom in atoms:
                atom.stand_in = Span(INPUT, atom.span.lo + shift, atom.span.hi + shift)
            return
        for source, target in pair_up(Region(sources), Region(action.target)):
            self.steps += self.local(Opcode.COPY, source, target)

    def reduce(self, action: Action) -> None:
        sources, olds = Region(self.read(action.source)), Region(self.read(action.target))
        self.overwrite(action.target)
        buffer, at, _ = action.target[0]
        for source, old in pair_up(sources, olds):
            target = Span(buffer, at, at + old.hi - old.lo)
            operands = (source, old) if action.source_first else (old, source)
            self.steps += self.local(Opcode.REDUCE, *operands, target)
            at = target.hi

    def wait(self, action: Action) -> None:
        while len(self.in_flight) > action.amount:
            self.settle(next(iter(self.in_flight)))

    def wait_signals(self, action: Action) -> None:
        self.settle(*(transfer for transfer in self.in_flight if transfer.signal))

    def pipeline(self, action: Action, rest: Sequence[Action]) -> None:
        spans = self.pipeline_spans(rest)
        self.settle(*self.in_flight)
        for span in spans:
            if len(self.read([span])) > 1:  # segments of its pieces would not line up with its own
                self.make_copies(self.atoms([span]))
        self.pipeline_start = len(self.steps)
        self.steps.append(Step(Opcode.PIPELINE, self.line, slot=action.window, limit=action.amount))

    def end(self, action: Action) -> None:
        assert self.pipeline_start is not None
        self.settle(*self.in_flight)
        start, self.pipeline_start = self.pipeline_start, None
        self.steps[start] = self.steps[start]._replace(skip=len(self.steps) - start - 1)

    def finish(self) -> list[Step]:
        self.make_copies(self.table.get(RESULT, ()))  # first, so that they overlap the last messages
        self.settle(*(transfer for transfer in self.in_flight if transfer.folds))
        self.settle(*self.in_flight)
        return self.steps

    # Who is using which blocks.

    def atoms(self, spans: Iterable[Span]) -> Iterator[_Atom]:
        for buffer, lo, hi in spans:
            if buffer == ABSENT:
                raise ScheduleError("only the root knows the sizes of the other ranks' blocks")
            if buffer != INPUT:
                yield from self.table[buffer][self.index[buffer][lo] : self.index[buffer][hi]]

    def writable(self, spans: Sequence[Span]) -> Iterator[_Atom]:
        if any(span.buffer == INPUT for span in spans):
            raise ScheduleError("the input is read-only; work on the result, or on a clone")
        return self.atoms(spans)

    def read(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        """Wait for the data to be there, and say where it is."""
        places = []
        for span in spans:
            if span.buffer == INPUT:
                places.append(span)
            for atom in self.atoms([span]):
                if atom.writer:
                    self.settle(atom.writer)
                places.append(atom.stand_in or atom.span)
        return Region(places).spans

    def overwrite(self, spans: Sequence[Span]) -> list[_Atom]:
        """Wait until no message uses these blocks."""
        atoms = list(self.writable(spans))
        for atom in atoms:
            self.settle(*chain(*atom.readers), *filter(None, [atom.writer]), flags=BEFORE_OVERWRITE)
            atom.stand_in, atom.writer, atom.readers = None, None, []
        return atoms

    def make_copies(self, atoms: Iterable[_Atom]) -> None:
        pending = [atom for atom in atoms if atom.stand_in]
        sources = Region(atom.stand_in for atom in pending if atom.stand_in)
        for source, target in pair_up(sources, Region(atom.span for atom in pending)):
            self.steps += self.local(Opcode.COPY, source, target)
        for atom in pending:
            atom.stand_in = None

    def pipeline_spans(self, rest: Sequence[Action]) -> list[Span]:
        """The regions of a pipeline's body, once it is clear that its segments are independent."""
        spans: set[Span] = set()
        for action in rest:
            if action.verb == "end":
                break
            if action.verb == "pipeline":
                raise ScheduleError("pipelines do not nest")
            if action.verb in ("send", "recv") and (action.amount or not action.source + action.target):
                raise ScheduleError("a pipeline cannot hold signals, or messages sent in two parts")
            for region in (action.source, action.target):
                if len(self.contiguous(region)) > 1:
                    raise ScheduleError(f"in a pipeline, {Region(region)} must be one run of memory")
                spans.update(span for span in region if span.buffer != INPUT)
        ordered = sorted(spans)
        for a, b in pairwise(ordered):
            if a.buffer == b.buffer and b.lo < a.hi:
                raise ScheduleError(f"in a pipeline, {Region([a])} and {Region([b])} must not overlap")
        return ordered

    # Emitting steps.

    def start(self, opcode: Opcode, action: Action, spans: Sequence[Span], flags: int = 0) -> list[_Transfer]:
        whole = Step(opcode, self.line, tuple(spans), peer=action.peer, flags=flags)
        cut = action.amount
        transfers = []
        for step in (whole._replace(limit=cut), whole._replace(skip=cut)) if cut > 0 else (whole,):
            transfer = _Transfer(self.free_slots.pop() if self.free_slots else self.slots)
            self.slots = max(self.slots, transfer.slot + 1)
            self.in_flight[transfer] = None
            self.steps.append(step._replace(slot=transfer.slot))
            transfers.append(transfer)
        return transfers

    def settle(self, *transfers: _Transfer, flags: int = 0) -> None:
        for transfer in transfers:
            if not transfer.done:
                transfer.done = True
                del self.in_flight[transfer]
                self.steps.append(Step(Opcode.WAIT, self.line, slot=transfer.slot, flags=flags))
                self.settle(*transfer.readers, flags=BEFORE_OVERWRITE)
                self.steps += transfer.folds
                self.free_slots.append(transfer.slot)

    def local(self, opcode: Opcode, *operands: Span, slot: int = 0) -> list[Step]:
        pieces = zip(*map(by_block, operands), strict=True) if self.displaced else [operands]
        return [Step(opcode, self.line, piece, slot) for piece in pieces]

    def contiguous(self, spans: Sequence[Span]) -> Sequence[Span]:
        return [piece for span in spans for piece in by_block(span)] if self.displaced else spans


def _allocate(steps: list[Step], slots: int, rulers: Sequence[int]) -> Program:
    """Give memory to just those stretches of scratch that the steps touch."""
    areas: list[Span] = []
    for span in sorted({span for step in steps for span in step.spans if span.buffer >= FIRST_SCRATCH}):
        if areas and areas[-1].buffer == span.buffer and span.lo <= areas[-1].hi:
            areas[-1] = areas[-1]._replace(hi=max(span.hi, areas[-1].hi))
        else:
            areas.append(span)
    starts = [area[:2] for area in areas]

    def place(span: Span) -> Span:
        if span.buffer < FIRST_SCRATCH:
            return span
        return Span(FIRST_SCRATCH + bisect_right(starts, span[:2]) - 1, span.lo, span.hi)

    if areas:
        steps = [step._replace(spans=tuple(map(place, step.spans))) for step in steps]
    scratch = tuple(area._replace(buffer=rulers[area.buffer]) for area in areas)
    return Program(tuple(steps), slots, scratch, tuple(area.buffer for area in areas))
