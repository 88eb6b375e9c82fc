"""A communicator for each candidate, served exactly as it would be under a rules file that chose it."""

from typing import Any

from mpi4py import MPI

import mpicoll
from mpicoll import Module, Param, SettingError, hookimpl
from mpicoll.coll import components, register
from mpicoll.jobs import JobError

from .. import component, settings
from ..choice import rules_module
from ..rules import Block, Rule, RuleSet, distribution_of


class Stacks:
    """Stands in for the tuned component, to give each communicator its own rules. Make it before a wrap."""

    def __init__(self) -> None:
        self._rules = RuleSet()
        mpicoll.set_param("coll_tuned_use_dynamic_rules", False)  # what is being replaced is no baseline
        register("tuned", self)
        #: The ranks, with the library's own collectives.
        self.library = MPI.Intracomm(MPI.COMM_WORLD)
        if self.library.size < 2:
            raise JobError("there is nothing to tune on one rank")
        self.default = mpicoll.wrap(MPI.COMM_WORLD)
        self.components = components(self.default)
        self.distribution = distribution_of(mpicoll.hosts(self.default))
        if "tuned" not in self.components:
            raise SettingError("the setting coll leaves out tuned, which is the component that applies rules")
        for param in settings.directions():
            mpicoll.output("coll_tuned").warn_job(f"{param.name} is set aside while the tuner measures")

    def under(self, rules: RuleSet) -> MPI.Intracomm:
        """Collective."""
        self._rules = rules
        return mpicoll.wrap(MPI.Intracomm(self.library.Split(0)))  # a Dup would inherit its modules

    def choosing(self, collective: str, rule: Rule) -> MPI.Intracomm:
        """Collective."""
        return self.under(RuleSet({collective: [Block([rule._replace(file="the tuner")])]}))

    @hookimpl
    def register_params(self) -> list[Param[Any]]:
        return component.register_params()

    @hookimpl
    def comm_query(self, comm: MPI.Comm) -> list[Module]:
        ruled = rules_module(self._rules, comm.size, distribution_of(mpicoll.hosts(comm)))
        return [*component.comm_query(comm), *([ruled] if self._rules.blocks else [])]
