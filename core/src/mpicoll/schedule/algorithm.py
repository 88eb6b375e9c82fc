"""An algorithm: a function of a schedule, with its restrictions declared beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .builder import Schedule
from .collectives import COLLECTIVES, ROOT_BESIDE, Order, Shape
from .lowering import lower
from .opening import close_schedule, open_schedule
from .program import Program


class Need(NamedTuple):
    """A restriction. `holds` must answer alike on all ranks, so it may not look at `rank` or `in_place`."""

    what: str
    holds: Callable[[Shape], bool]


COMMUTATIVE = Need("a commutative operator", lambda shape: shape.order is Order.ANY)
POWER_OF_TWO = Need("a power of two of ranks", lambda shape: shape.size.bit_count() == 1)
EVEN_SIZE = Need("an even number of ranks", lambda shape: shape.size % 2 == 0)
TWO_RANKS = Need("exactly two ranks", lambda shape: shape.size == 2)


@dataclass(frozen=True)
class Algorithm:
    """Made by `@algorithm`. Calling it on a schedule adds its steps there, so algorithms compose."""

    collective: str
    name: str
    function: Callable[..., None]
    needs: tuple[Need, ...] = ()
    serial: bool = False
    inter: bool = False
    settings: tuple[tuple[str, int], ...] = ()

    def __call__(self, s: Schedule, **options: int) -> None:
        self.function(s, **{**dict(self.settings), **options})

    @property
    def options(self) -> dict[str, int]:
        """The function's keyword-only arguments, such as `segment`, with the values that they will have."""
        return {**(self.function.__kwdefaults__ or {}), **dict(self.settings)}

    def with_options(self, **options: int) -> Algorithm:
        if unknown := sorted(options.keys() - self.options.keys()):
            raise TypeError(f"{self.collective} algorithm {self.name} has no option {unknown[0]!r}")
        return replace(self, settings=tuple(sorted({**dict(self.settings), **options}.items())))

    def lacks(self, shape: Shape) -> str | None:
        """What this algorithm needs that such a call does not give it; None if it can serve."""
        if self.inter != bool(shape.remote_size):
            return "an intercommunicator" if self.inter else "an intracommunicator"
        if shape.order is Order.SERIAL and not self.serial:
            return "coll_base_associative=1"
        return next((need.what for need in self.needs if not need.holds(shape)), None)

    def build(self, shape: Shape) -> Program:
        """One rank's program."""
        s = open_schedule(shape)
        result = s.result
        if shape.root != ROOT_BESIDE:
            self(s)
            close_schedule(s, shape, result)
        return lower(s._actions, s._rulers, COLLECTIVES[shape.collective].displaced)


def algorithm(
    collective: str,
    *,
    name: str | None = None,
    needs: Need | Iterable[Need] = (),
    serial: bool = False,
    inter: bool = False,
) -> Callable[[Callable[..., None]], Algorithm]:
    """Declare a function of a `Schedule` to be an algorithm for a collective.

    A reduction must keep rank order unless it needs COMMUTATIVE. `serial` says that it even folds strictly
    from left to right. `inter` says that it is for intercommunicators, and for them alone. Given an algorithm
    instead of a function, this declares it for another collective too, with all that it had declared.
    """
    if collective not in COLLECTIVES:
        raise ValueError(f"no collective is called {collective!r}; choose from {', '.join(COLLECTIVES)}")
    restrictions = (needs,) if isinstance(needs, Need) else tuple(needs)

    def declare(function: Callable[..., None]) -> Algorithm:
        if isinstance(old := function, Algorithm):
            declared = old.needs + restrictions, old.serial or serial, old.inter or inter
            return Algorithm(collective, name or old.name, old.function, *declared, old.settings)
        return Algorithm(collective, name or function.__name__, function, restrictions, serial, inter)

    return declare
