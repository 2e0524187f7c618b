"""Sets up the engines of a run, and turns what the ledger decides into the report's records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..checks.plans import Check
from ..checks.scenario import Misfit
from ..contract import Config, Description, Unsupported
from ..errors import GuardsError
from ..execution.ledger import Ledger, Result
from ..execution.pool import Pool
from ..findings.failures import Failure, failure_of, failure_of_a_probe
from ..findings.output import without_local_paths
from ..isolation.launcher import Launcher, Location
from ..isolation.link import Limits
from ..isolation.starter import ProcessStarter
from ..report.model import CheckResult, Parts
from ..reproductions.proof import Proof, Prover
from ..support.text import one_line
from . import records
from .proving import Proofs
from .settings import Settings


class Record(NamedTuple):
    check: CheckResult
    parts: Parts | None = None
    failure: Failure | None = None
    proof: Proof | None = None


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
        self._results: list[Result] = []
        self._news: list[Record] = []
        self._proofs: Proofs | None = None

    def prove_failures(self, tell: Callable[[Record], None]) -> Prover:
        """From now on, learn each fault's reach when it first shows. Close what this returns."""
        scripts, launch = self._settings.repro is not None, self._settings.shared.launch
        prover = Prover(self.pool, self.launcher, scripts=scripts, launch=launch)
        self._proofs = Proofs(prover)
        self._ledger.on_failure = lambda result: [*map(tell, self._records(result))]
        return prover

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
        self._take_news()  # Proofs take time, and pytest counts it only while a check is running.
        return records.result_of(check, judgement, self._settings)

    def news(self, *, interrupted: bool = False) -> list[Record]:
        """The results and incidents since the last call. A later failure replaces a result."""
        if interrupted and self._proofs:
            self._proofs.stop()
        self._take_news(interrupted=interrupted)
        news, self._news = self._news, []
        for harm in self.pool.start_harm.values():
            check = records.from_start(harm, self._settings)
            proof = Proof(reach="http", serve=self._settings.shared.launch)
            news.append(_proved(check, None, failure_of_a_probe(harm.name, check), proof))
        return news

    def _take_news(self, *, interrupted: bool = False) -> None:
        self._results += self._ledger.news(interrupted=interrupted)
        while self._results:  # An interrupt in a proof must lose no result.
            self._news += list(self._records(self._results[0]))
            del self._results[0]

    def _records(self, result: Result) -> Iterator[Record]:
        """One for the check, and one for each further fault that it met."""
        check, engine, judgement = result.check, result.engine, result.judgement
        parts = None
        if engine and judgement.status in ("passed", "failed"):
            ran, replaced = dict(engine.ran), dict(engine.replaced)
            parts = Parts(requirements=[check.requirement], ran=ran, replaced=replaced)
        for number, each in enumerate([judgement, *judgement.others]):
            if result.is_an_incident:
                record = records.incident(check.id, each, self._settings)
            else:
                record = records.result_of(check, each, self._settings)
            if each.status != "failed":
                yield Record(record, parts)
                continue
            failure = failure_of(each, record, number)
            proof = self._proofs.of(failure, each, result.config) if self._proofs else None
            yield _proved(record, parts, failure, proof)


def _proved(
    check: CheckResult, parts: Parts | None, failure: Failure, proof: Proof | None
) -> Record:
    if proof:
        failure.reach, failure.flags = proof.reach, proof.flags or failure.flags
        failure.serve = without_local_paths(proof.serve)
    return Record(check, parts, failure, proof)
