"""The one way to write a check: a function of the engine, under a requirement, for each case."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from pytest_vllm_guards.checks.plans import Check, Plan, Rewritten, Watch
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Capability, Config, Description, Expectation, Oracle
from pytest_vllm_guards.contract.requirements import CORE, HARDENED, REQUIREMENTS

from .claims import as_claimed
from .subject import Subject

_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=Callable[..., Plan])
Rows = Iterator[tuple[str, _T]]
Table = Mapping[str, _T] | Callable[[Subject], Mapping[str, _T] | Iterable[tuple[str, _T]]]
"""Values by the label that they add to a check's ID. It may depend on the engine."""


@dataclass(frozen=True, kw_only=True)
class Row:
    """The base of a case that has a class, a configuration or a route of its own."""

    expectation: Expectation | None = None
    """None is the class that its requirement states."""
    config: Config | None = None
    route: str = ""
    """One of a server's other routes, to which the whole check is moved."""
    reports: tuple[str, ...] = ()
    needs: Collection[Capability] = ()
    watch: Watch | None = None
    """`bulk.in_bulk` makes such cases."""

    @property
    def role(self) -> Expectation:
        assert self.expectation, "a check's function gets its case with the class filled in"
        return self.expectation


_PLAIN = Row()
_Row = TypeVar("_Row", bound=Row)


class Suite:
    def __init__(self, guard: str, oracle: Oracle | None = None) -> None:
        """`oracle` is that of each check that names none."""
        self._guard, self._oracle = guard, oracle
        self._tables: dict[object, list[Callable[[Subject], Iterator[Check]]]] = {}

    def check(
        self,
        *names: str,
        cases: Table[Any] | None = None,
        configs: Table[Config] | None = None,
        needs: Collection[Capability] = (),
        fields: Sequence[str] = (),
        oracle: Oracle | None = None,
    ) -> Callable[[_Function], _Function]:
        """Register a function of the engine and, if there are `cases`, of one case.

        A name begins with a requirement's ID. Of several, a case gets the one of its own class.
        Without what it `needs` a check is `unsupported`. Without the `fields` it does not exist.
        A check of the profile `exact` names its `oracle`.
        """

        oracle = oracle or self._oracle

        def expand(function: Callable[..., Plan], engine: Subject) -> Iterator[Check]:
            settings = _rows(configs or {"": Config()}, engine) if engine.knows(*fields) else ()
            for setting, config in settings:
                for label, case in _rows({"": None} if cases is None else cases, engine):
                    row = case if isinstance(case, Row) else _PLAIN
                    requirement, _, rest = _name_for(row, names).partition(".")
                    role = row.expectation or REQUIREMENTS[requirement].expectation
                    plan = partial(self._plan, function, [] if cases is None else [case], role)
                    name, search = dotted(requirement, setting, rest, label), rest == "search"
                    own, needed = row.config or config, (*needs, *row.needs)
                    yield Check(
                        name, plan, own, needed, role, search, row.reports, oracle, row.watch
                    )

        def register(function: _Function) -> _Function:
            # Decorators apply from the bottom up, and checks are listed as they are written.
            self._tables.setdefault(function, []).insert(0, partial(expand, function))
            return function

        return register

    def checks(self, described: Description) -> list[Check]:
        engine, tables = Subject(described), itertools.chain(*self._tables.values())
        return [check for expand in tables for check in expand(engine)]

    def _plan(
        self, function: Callable[..., Plan], cases: list[Any], role: Any, described: Description
    ) -> Plan:
        engine, route = Subject(described), ""
        if cases and isinstance(cases[0], Row):
            cases, route = [replace(cases[0], expectation=role)], cases[0].route
        plan = function(engine, *cases)
        if self._guard in (*CORE, *HARDENED):  # The others hold whichever fields an engine reads.
            plan = as_claimed(engine, plan)
        return Rewritten(plan, partial(_moved, route)) if route else plan


def on_every_route(engine: Subject, label: str, case: _Row, *, chat: bool = True) -> Rows[_Row]:
    """The case, and the same on a server's other routes, each of which has its own validation."""
    for route in ("", *engine.described.routes):
        if chat or route != "chat":
            yield dotted(route, label), replace(case, route=route)


def dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _rows(table: Table[_T], engine: Subject) -> Iterable[tuple[str, _T]]:
    rows = table(engine) if callable(table) else table
    return rows.items() if isinstance(rows, Mapping) else rows


def _name_for(row: Row, names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    classes = [REQUIREMENTS[each.partition(".")[0]].expectation for each in names]
    return names[classes.index(row.expectation)]


def _moved(route: str, scenario: Scenario) -> Scenario:
    change: Any = {"prompt": "hello", "form": "chat"} if route == "chat" else {"route": route}
    return scenario.changed(lambda request: replace(request, **change))
