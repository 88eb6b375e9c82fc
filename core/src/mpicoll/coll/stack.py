"""The enabled modules, and the chain of them that each slot's calls go down."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..engine import Call, Scheduled, params
from ..engine.slots import BY_NUMBER, SlotSpec
from .module import Module, SharedModule, Slot

Chain = tuple[tuple[str, Slot], ...]


class Stack:
    """A module on top of those below it. Duplicates of a communicator share all of a stack that they can."""

    def __init__(self, name: str, module: Module, below: Stack | None) -> None:
        self.name, self.module, self.below = name, module, below
        self.is_shared = isinstance(module, SharedModule) and not (module.disable or module.program_only)
        self.can_duplicate: bool = bool(module.duplicate) and (below is None or below.can_duplicate)
        self.chains: list[Chain | None] = [None] * len(BY_NUMBER)

    def __iter__(self) -> Iterator[Stack]:
        """The layers from the top down."""
        layer: Stack | None = self
        while layer:
            yield layer
            layer = layer.below

    def chain(self, slot: SlotSpec, progresses_alone: bool) -> Chain:
        chain = self.chains[slot.number]
        if chain is None:
            chain = self.below.chain(slot, progresses_alone) if self.below else ()
            if function := self._function(slot):
                place = 0
                if slot.nonblocking and not progresses_alone and isinstance(function, Scheduled):
                    # Our progress would need the GIL, or a thread that we lack: the library goes first.
                    place = next((at + 1 for at, (name, _) in enumerate(chain) if name == "native"), 0)
                chain = (*chain[:place], (self.name, function), *chain[place:])
            self.chains[slot.number] = chain
        return chain

    def device_chain(self, slot: SlotSpec) -> Chain:
        """Only the library knows device memory, so it gets such calls even when native is excluded."""
        watching = [layer for layer in self if layer.module.device_buffers]
        chain = [(layer.name, getattr(layer.module, slot.name)) for layer in watching]
        return (*(entry for entry in chain if entry[1]), ("native", _to_library))

    def _function(self, slot: SlotSpec) -> Slot | None:
        function = getattr(self.module, slot.name)
        keeps_order = self.module.serial_fold or isinstance(function, Scheduled)
        return function if keeps_order or not slot.form.reduces or params.associative.value else None


def _to_library(call: Call) -> Any:
    return BY_NUMBER[call._slot].library_method(call.comm, *call.args)
