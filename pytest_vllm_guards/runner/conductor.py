"""Sets up the engines of a run, and turns what the ledger decides into the report's records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ..checks.plans import Check
from ..checks.scenario import Misfit
from ..contract import Config, Description, Unsupported
from ..errors import GuardsError
from ..execution.ledger import Ledger, Result
from ..execution.pool import Pool
from ..findings.clues import Clue, clue_of, clue_of_a_probe
from ..isolation.launcher import Launcher, Location
from ..isolation.link import Limits
from ..isolation.starter import ProcessStarter
from ..report.model import CheckResult, Parts
from ..support.text import one_line
from . import records
from .settings import Settings

Record = tuple[CheckResult, Parts | None, Clue | None]


class Conductor:
    def __init__(
        self, settings: Settings, location: Location, progress: Callable[[str], None]
    ) -> None:
        self._settings = settings
        arguments, seconds = settings.target_arguments, settings.start_timeout
        self.launcher = Launcher(
            settings.python, location, arguments, settings.guards, seconds, settings.secrets
        )
        limits = Limits(settings.timeout, seconds, settings.memory, settings.settle)
        self.pool = Pool(ProcessStarter(self.launcher, limits, progress), limits, progress)
        self._ledger = Ledger(self.pool, settings.seed, settings.examples, settings.replay)

    def describe(self) -> Description:
        """Start the engine as it comes. If this fails, the run says nothing about its guards."""
        try:
            return self._ledger.describe(Config())
        except Misfit as misfit:
            raise GuardsError(one_line(str(misfit))) from None
        except Unsupported as refusal:
            raise GuardsError(f"the engine did not start: {one_line(str(refusal))}") from None

    def result(self, check: Check, upcoming: Iterable[Check], engine: Description) -> CheckResult:
        """To ask again gives the same result."""
        judgement = self._ledger.result(check, upcoming, engine).judgement
        return records.result_of(check, judgement, self._settings)

    def news(self, *, interrupted: bool = False) -> list[Record]:
        """The results and incidents since the last call. A later failure replaces a result."""
        results = self._ledger.news(interrupted=interrupted)
        news = [record for each in results for record in self._records(each)]
        for harm in self.pool.start_harm.values():
            news.append((records.from_start(harm, self._settings), None, clue_of_a_probe(harm)))
        return news

    def _records(self, result: Result) -> Iterator[Record]:
        """One for the check, and one for each further fault that it met."""
        check, engine, judgement = result.check, result.engine, result.judgement
        scripts = bool(self._settings.repro)
        if result.is_an_incident:
            incident = records.incident(check.id, judgement, self._settings)
            yield incident, None, clue_of(judgement, "", result.config, with_steps=scripts)
            return
        parts = None
        if engine and judgement.status in ("passed", "failed"):
            ran, replaced = dict(engine.ran), dict(engine.replaced)
            parts = Parts(requirements=[check.requirement], ran=ran, replaced=replaced)
        for number, each in enumerate([judgement, *judgement.others]):
            clue = None
            if each.status == "failed":
                clue = clue_of(each, check.requirement, result.config, with_steps=scripts)
                clue.number = number
            yield records.result_of(check, each, self._settings), parts, clue
