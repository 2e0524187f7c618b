"""A guard's checks: each function, for each of its configurations and cases."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from ..contract import Capability, Config, Description, Expectation
from ..contract.requirements import REQUIREMENTS, Requirement
from .subject import Subject

_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=Callable[..., None])
Table = Mapping[str, _T] | Callable[[Description], Mapping[str, _T]]
"""Values by the label that they add to a check's ID. It may depend on the engine."""


@dataclasses.dataclass(frozen=True)
class Check:
    id: str
    requirement: Requirement
    config: Config
    needs: Collection[Capability]
    function: Callable[..., None]
    arguments: tuple[Any, ...]
    search: bool
    """A search can fail a guard, but only fixed cases can prove one."""
    expectation: Expectation | None = None
    reports: tuple[str, ...] = ()
    """The addresses of public reports of the fault."""

    def run(self, subject: Subject) -> None:
        self.function(subject, *self.arguments)


class Suite:
    def __init__(self) -> None:
        self._entries: list[Callable[[Description], Iterator[Check]]] = []

    def add(self, checks: Callable[[Description], Iterator[Check]]) -> None:
        self._entries.append(checks)

    def check(
        self,
        requirement: str,
        name: str = "",
        *,
        cases: Table[Any] | None = None,
        configs: Table[Config] | None = None,
        needs: Collection[Capability] = (),
        expectation: Expectation | None = None,
    ) -> Callable[[_Function], _Function]:
        """Register a function of the engine and, if there are `cases`, of one case."""

        def register(function: _Function) -> _Function:
            def expand(engine: Description) -> Iterator[Check]:
                for setting, config in _rows(configs or {"": Config()}, engine):
                    for label, case in _rows({"": None} if cases is None else cases, engine):
                        yield Check(
                            ".".join(filter(None, [requirement, setting, name, label])),
                            REQUIREMENTS[requirement],
                            config,
                            (*needs, *needed_for(config)),
                            function,
                            () if cases is None else (case,),
                            search=name == "search",
                            expectation=expectation,
                        )

            self.add(expand)
            return function

        return register

    def checks(self, engine: Description) -> list[Check]:
        return [check for expand in self._entries for check in expand(engine)]


def _rows(table: Table[_T], engine: Description) -> Collection[tuple[str, _T]]:
    return (table(engine) if callable(table) else table).items()


def needed_for(config: Config) -> Iterator[Capability]:
    if config.routing:
        yield Capability.ROUTING
    if config.embeddings:
        yield Capability.EMBEDDINGS
    if config.draft_length:
        yield Capability.DRAFTS
    if config.vocab_size:
        yield Capability.VOCAB_COST
    if config.async_scheduling:
        yield Capability.ASYNC_SCHEDULING
