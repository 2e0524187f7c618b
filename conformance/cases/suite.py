"""Turns a guard's functions into its checks: one for each configuration and case."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pytest_vllm_guards.checks.plans import Check, Plan
from pytest_vllm_guards.contract import Config, Description
from pytest_vllm_guards.contract.requirements import CORE, HARDENED, REQUIREMENTS

from .claims import as_claimed
from .subject import Subject

_T = TypeVar("_T")
_Plan = TypeVar("_Plan", bound=Callable[..., Plan])
Table = Mapping[str, _T] | Callable[[Subject], Mapping[str, _T]]
"""Values by the label that they add to a check's ID. It may depend on the engine."""


class Suite:
    def __init__(self, guard: str, *sources: Callable[[Subject], Iterable[Check]]) -> None:
        """A source may serve several guards. The suite takes the checks of its own."""
        self._guard, self._sources = guard, list(sources)

    def check(
        self,
        name: str,
        *,
        cases: Table[Any] | None = None,
        configs: Table[Config] | None = None,
        **details: Any,
    ) -> Callable[[_Plan], _Plan]:
        """Register a function of the engine and, if there are `cases`, of one case."""
        requirement, _, rest = name.partition(".")

        def register(plan: _Plan) -> _Plan:
            def expand(engine: Subject) -> Iterator[Check]:
                for setting, config in _rows(configs or {"": Config()}, engine):
                    for label, case in _rows({"": None} if cases is None else cases, engine):
                        arguments = () if cases is None else (case,)
                        whole = dotted(requirement, setting, rest, label)
                        yield check_of(
                            whole,
                            plan,
                            *arguments,
                            config=config,
                            search=rest == "search",
                            **details,
                        )

            self._sources.append(expand)
            return plan

        return register

    def checks(self, described: Description) -> list[Check]:
        found = (check for source in self._sources for check in source(Subject(described)))
        return [each for each in found if REQUIREMENTS[each.requirement].guard == self._guard]


def check_of(name: str, plan: Callable[..., Plan], *arguments: Any, **details: Any) -> Check:
    def planned(described: Description) -> Plan:
        engine = Subject(described)
        made = plan(engine, *arguments)
        # The other guards' rules hold whichever fields an engine reads.
        about_fields = REQUIREMENTS[name.partition(".")[0]].guard in (*CORE, *HARDENED)
        return as_claimed(engine, made) if about_fields else made

    return Check(name, planned, **details)


def dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _rows(table: Table[_T], engine: Subject) -> Collection[tuple[str, _T]]:
    return (table(engine) if callable(table) else table).items()
