"""Runs one check, and turns whatever happens into its result."""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Callable
from typing import Any

from ..checks import Check, Subject, Violation
from ..checks.subject import require
from ..contract import Config, Description, Request, Unsupported
from ..errors import GuardsError
from ..isolation.engine import Limits, StartError
from ..isolation.launcher import Launcher, Location
from ..isolation.pool import Pool
from ..report.model import CheckResult, Parts, Status
from ..support.text import one_line, shortened
from .catalogue import node_id
from .settings import Settings

_GONE = "the server no longer serves; with --vllm-guards-launch the kit would restart it"
_LONGEST_TEXT = 2000
_BRIEF = reprlib.Repr()
_BRIEF.maxlist = _BRIEF.maxdict = 12
_BRIEF.maxstring = _BRIEF.maxlong = 120


class Executor:
    def __init__(
        self, settings: Settings, location: Location, progress: Callable[[str], None]
    ) -> None:
        self._settings = settings
        self._gone = ""
        launcher = Launcher(
            settings.python,
            location,
            settings.target_arguments,
            settings.start_timeout,
            settings.secrets,
        )
        limits = Limits(settings.timeout, settings.start_timeout, settings.memory)
        self.pool = Pool(launcher, limits, progress)

    def describe(self) -> Description:
        """Start the engine as it comes. If this fails, the run says nothing about its guards."""
        try:
            return self.pool.only(Config()).description
        except Unsupported as refusal:
            raise GuardsError(f"the engine did not start: {one_line(str(refusal))}") from None

    def run(self, check: Check, engine: Description) -> tuple[CheckResult, Parts | None]:
        if self._gone:
            return result_of(check, "not_run", reason=self._gone), None
        subject = None
        config = check.config if engine.configurable else Config(optimize=check.config.optimize)
        try:
            if not engine.restartable:
                self.pool.only(Config())
            require(engine, check.needs)
            running = self.pool.only(config)
            settings = self._settings
            subject = Subject(self.pool, running, settings.seed, settings.examples, settings.replay)
            check.run(subject)
            result = result_of(check, "passed", outcome=subject.last and subject.last.outcome)
        except Violation as violation:
            result = self._failed(check, violation)
        except Unsupported as refusal:
            return result_of(check, "unsupported", reason=_kept(str(refusal))), None
        except GuardsError as error:
            if isinstance(error, StartError) and not engine.restartable:
                self._gone = _GONE
                return self.run(check, engine)
            return result_of(check, "error", reason=str(error)), None
        assert subject is not None
        ran, replaced = subject.description.ran, subject.description.replaced
        return result, Parts(
            requirements=[check.requirement.id], ran=dict(ran), replaced=dict(replaced)
        )

    def _failed(self, check: Check, violation: Violation) -> CheckResult:
        result = violation.result
        return result_of(
            check,
            "failed",
            outcome=result.outcome,
            sent=describe(result.request),
            expected=_kept(violation.expected),
            got=_kept(violation.got),
            output="" if result.outcome in ("accepted", "rejected") else result.output,
            repeat=self._settings.command(node_id(check), replay=violation.replay),
        )


def result_of(check: Check, status: Status, **details: Any) -> CheckResult:
    names = {"id": check.id, "guard": check.requirement.guard, "requirement": check.requirement.id}
    case = {"search": check.search, "expectation": check.expectation, "reports": check.reports}
    return CheckResult(status=status, **{"outcome": None, **names, **case, **details})


def describe(request: Request) -> str:
    """As text, which keeps 2**127 and NaN whole for every JSON reader."""
    values = {**({} if request.prompt == () else {"prompt": request.prompt}), **request.params}
    if request.stream:
        values["stream"] = True
    if request.route:
        values["route"] = request.route
    if request.form != "plain":
        values["form"] = request.form
    words = [f"{name}={_brief(value)}" for name, value in values.items()]
    if request.logits:
        groups = itertools.groupby(request.logits, key=request.logits.__getitem__)
        logits = ", ".join(f"{_brief(list(tokens))}: {logit:g}" for logit, tokens in groups)
        words.append(f"logits={{{logits}}}")
    if request.drafts:
        words.append(f"drafts={_brief(request.drafts)}")
    return _kept("  ".join(words))


def _brief(value: Any) -> str:
    text = _BRIEF.repr(value)
    cut = "..." in text and isinstance(value, list | dict | str)
    return f"{text} ({len(value)} long)" if cut else text


def _kept(text: str) -> str:
    """Bounded, and with no lone surrogate, which strict JSON readers refuse."""
    return shortened(text, _LONGEST_TEXT).encode(errors="backslashreplace").decode()
