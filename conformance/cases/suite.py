"""The one way to write a check: a function of the engine, under a requirement, for each case."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from pytest_vllm_guards.checks.plans import Check, Plan, Rewritten
from pytest_vllm_guards.contract import Capability, Config, Description, Expectation
from pytest_vllm_guards.contract.requirements import CORE, HARDENED, REQUIREMENTS

from .claims import as_claimed
from .subject import Subject

_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=Callable[..., Plan])
Rows = Iterator[tuple[str, _T]]
Table = Mapping[str, _T] | Callable[[Subject], Mapping[str, _T] | Iterable[tuple[str, _T]]]
"""Values by the label that they add to a check's ID. It may depend on the engine."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row:
    """The base of a case that has a class, a configuration or a route of its own."""

    expectation: Expectation | None = None
    """None is the class that its requirement states."""
    config: Config | None = None
    route: str = ""
    """One of a server's other routes, to which the whole check is moved."""
    reports: tuple[str, ...] = ()

    @property
    def role(self) -> Expectation:
        assert self.expectation, "a check's function gets its case with the class filled in"
        return self.expectation


_PLAIN = Row()
_Row = TypeVar("_Row", bound=Row)


class Suite:
    def __init__(self, guard: str) -> None:
        self._guard = guard
        self._expansions: dict[object, list[Callable[[Subject], Iterator[Check]]]] = {}

    def check(
        self,
        *names: str,
        cases: Table[Any] | None = None,
        configs: Table[Config] | None = None,
        needs: Collection[Capability] = (),
        fields: Sequence[str] = (),
    ) -> Callable[[_Function], _Function]:
        """Register a function of the engine and, if there are `cases`, of one case.

        A name begins with a requirement's ID. Of several, a case gets the one of its own class.
        Without what it `needs` a check is `unsupported`. Without the `fields` it does not exist.
        """

        def register(function: _Function) -> _Function:
            def expand(engine: Subject) -> Iterator[Check]:
                if not engine.knows(*fields):
                    return
                for setting, config in _rows(configs or {"": Config()}, engine):
                    for label, case in _rows({"": None} if cases is None else cases, engine):
                        row = case if isinstance(case, Row) else _PLAIN
                        requirement, _, rest = _name_for(row, names).partition(".")
                        expectation = row.expectation or REQUIREMENTS[requirement].expectation
                        arguments = [] if cases is None else [case]
                        yield Check(
                            dotted(requirement, setting, rest, label),
                            functools.partial(
                                self._plan, function, arguments, expectation, row.route
                            ),
                            row.config or config,
                            needs,
                            expectation,
                            search=rest == "search",
                            reports=row.reports,
                        )

            # Decorators apply from the bottom up, and checks are listed as they are written.
            self._expansions.setdefault(function, []).insert(0, expand)
            return function

        return register

    def checks(self, described: Description) -> list[Check]:
        engine = Subject(described)
        return [
            it for some in self._expansions.values() for expand in some for it in expand(engine)
        ]

    def _plan(
        self,
        function: Callable[..., Plan],
        cases: Sequence[Any],
        expectation: Expectation | None,
        route: str,
        described: Description,
    ) -> Plan:
        engine = Subject(described)
        plan = function(engine, *(_of_class(each, expectation) for each in cases))
        if self._guard in (*CORE, *HARDENED):  # The others hold whichever fields an engine reads.
            plan = as_claimed(engine, plan)
        return _moved(plan, route) if route else plan


def on_every_route(engine: Subject, label: str, case: _Row, *, chat: bool = True) -> Rows[_Row]:
    """The case, and the same on a server's other routes, each of which has its own validation."""
    for route in ("", *engine.described.routes):
        if chat or route != "chat":
            yield dotted(route, label), dataclasses.replace(case, route=route)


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


def _of_class(case: Any, expectation: Expectation | None) -> Any:
    return dataclasses.replace(case, expectation=expectation) if isinstance(case, Row) else case


def _moved(plan: Plan, route: str) -> Plan:
    change: Any = {"prompt": "hello", "form": "chat"} if route == "chat" else {"route": route}
    return Rewritten(plan, lambda it: it.changed(lambda call: dataclasses.replace(call, **change)))
