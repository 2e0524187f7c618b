"""Runs checks ahead of pytest, and gives out a result only once no late harm can change it."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator

from ..checks.scenario import Check, Covering, Misfit, NotInstalled, Plan, Scenario, Search
from ..contract import Capability, Config, Description, Unsupported
from ..errors import GuardsError
from ..execution.covering import Coverer
from ..execution.executor import require
from ..execution.judgement import Judgement, unfit
from ..execution.search import Faults, search
from ..findings.clues import Clue, clue_of, clue_of_a_probe
from ..findings.confirming import Confirmer, Knows
from ..findings.identity import explains
from ..isolation.engine import Limits, StartError, StillBusy
from ..isolation.launcher import Launcher, Location
from ..isolation.pool import Pool
from ..report.model import CheckResult, Parts
from ..support.text import one_line
from . import records
from .settings import Settings

_GONE = "the server no longer serves; with --vllm-guards-launch the kit would restart it"

Record = tuple[CheckResult, Parts | None, Clue | None]


class Conductor:
    def __init__(
        self, settings: Settings, location: Location, progress: Callable[[str], None]
    ) -> None:
        self._settings = settings
        arguments, seconds = settings.target_arguments, settings.start_timeout
        launcher = Launcher(settings.python, location, arguments, seconds, settings.secrets)
        limits = Limits(settings.timeout, seconds, settings.memory, settings.settle)
        self.pool = Pool(launcher, limits, progress)
        self._confirmer = Confirmer(self.pool)
        self._coverer = Coverer()
        self._descriptions: dict[Config, Description] = {}
        self._queued: set[str] = set()
        self._todo: list[Check] = []
        self._playing: Config | None = None
        self._held: dict[str, _Played] = {}
        self._given: dict[str, _Played] = {}
        self._news: list[Record] = []
        self._hasty, self._gone = True, ""

    def describe(self) -> Description:
        """Start the engine as it comes. If this fails, the run says nothing about its guards."""
        try:
            return self._description(Config())
        except Misfit as misfit:
            raise GuardsError(one_line(str(misfit))) from None
        except Unsupported as refusal:
            raise GuardsError(f"the engine did not start: {one_line(str(refusal))}") from None

    def result(self, check: Check, upcoming: Iterable[Check], engine: Description) -> CheckResult:
        """To ask again gives the same result."""
        if check.id not in self._queued:
            new = {each.id: each for each in (check, *upcoming) if each.id not in self._queued}
            self._queued.update(new)
            self._todo += new.values()
        while check.id not in self._given:
            if check.id in self._held and self.pool.has_settled(self._held[check.id].ended):
                self._given[check.id] = self._held.pop(check.id)
                self._news += self._records(self._given[check.id])
            else:
                self._advance(self._next(engine), engine)
        return records.result_of(check, self._judgement(self._given[check.id]), self._settings)

    def news(self, *, interrupted: bool = False) -> list[Record]:
        """The results and incidents since the last call. A later failure replaces a result."""
        blame, settings = self._confirmer.blame, self._settings
        unsettled = self._held.values() if interrupted else ()
        blamed = (self._given[each] for each in blame.checks if each in self._given)
        news = [*self._news, *(it for each in (*unsettled, *blamed) for it in self._records(each))]
        for harm in self.pool.start_harm.values():
            news.append((records.from_start(harm, settings), None, clue_of_a_probe(harm)))
        for during, failure in blame.incidents:
            clue = clue_of(failure, "", Config(), with_steps=bool(settings.repro))
            news.append((records.incident(during, failure, settings), None, clue))
        self._news.clear()
        blame.incidents.clear()
        return news

    def _next(self, engine: Description) -> Check | None:
        """The first that is still to play. One whose import is not done lets others go first."""
        todo, importing = self._todo, self.pool.launcher.is_importing
        if not todo:
            return None
        place = next((n for n, each in enumerate(todo) if not importing(each.config.optimize)), 0)
        check = todo.pop(place)
        if engine.configurable and check.config != self._playing:
            now = self._playing = check.config
            others = (each for each in todo if each.config != now)
            offered = (each.config for each in others if {*_needs(each)} <= {*engine.capabilities})
            self.pool.expect(
                now, next((each for each in offered if not importing(each.optimize)), None)
            )
        return check

    def _advance(self, check: Check | None, engine: Description) -> None:
        """Play a check, or with none left wait for late harm."""
        blame, playing = self._confirmer.blame, check
        try:
            if check is None:
                self.pool.keep_only(())
            else:
                self._held[check.id] = _Played(check, *self._play(check, engine), time.monotonic())
                playing = None
            self.pool.tend(wait=check is None)
            while self.pool.late_harm:
                blame.assign(*self.pool.late_harm.pop())
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Such as another plugin's alarm. No pass may come of it.
            self.pool.end_all()
            busy = isinstance(error, StillBusy)
            self._gone = str(error) if busy else self._gone
            reason = str(error) if isinstance(error, GuardsError) else f"the kit failed: {error!r}"
            spoiled = Judgement("not_run" if busy else "error", reason)
            unsure = [each.check for each in self._held.values() if not each.failed]
            early = [each.check for each in self._held.values() if each.early]
            for each in early + ([playing] if playing else unsure[-1:]):
                self._held[each.id] = _Played(each, spoiled, None, 0.0)
        doubted = (blame.in_doubt & self._held.keys()) - blame.checks.keys()
        again = {each for each in doubted if not self._held[each].failed}
        blame.in_doubt.clear()
        if self._hasty != self.pool.hasty:
            self._hasty = False
            self._confirmer.forget()
            again |= {name for name, each in self._held.items() if each.early}
        if again:
            self._todo[:0] = [self._held.pop(name).check for name in [*self._held] if name in again]

    def _play(self, check: Check, engine: Description) -> tuple[Judgement, Description | None]:
        if self._gone:
            return Judgement("not_run", self._gone), None
        if features := sorted(each.value for each in {*_needs(check)} & {*engine.never_had}):
            reason = f"the engine has no such feature: {', '.join(features)}"
            return Judgement("unsupported", reason, never_had=True), None
        config = _config(check, engine)
        try:
            require(engine, _needs(check))
            running = self._description(config)
            # With the fields that a hook has added.
            fields = {**running.fields, **engine.fields}
            plan = check.plan(dataclasses.replace(running, fields=fields))
            return self._judged(plan, config, check.id), running
        except Misfit as misfit:
            return unfit(misfit), None
        except NotInstalled as absent:
            return Judgement("unsupported", str(absent), absent_program=absent.program), None
        except Unsupported as refusal:
            return Judgement("unsupported", str(refusal)), None
        except StillBusy:
            raise
        except StartError as error:
            self._gone = "" if engine.restartable else _GONE
            return Judgement("not_run" if self._gone else "error", self._gone or str(error)), None

    def _judged(self, plan: Plan, config: Config, check: str) -> Judgement:
        """A plan of many scenarios does not pass if the kit could not judge one of them."""
        misfits: dict[str, Judgement] = {}

        def attempt(scenario: Scenario, knows: Knows | None = None) -> Judgement:
            found = self._confirmer.attempt(scenario, config, check, knows)
            if found.misfit:
                misfits.setdefault(found.reason, found)
            return found

        if isinstance(plan, Search):
            seed, examples = self._settings.seed, self._settings.examples
            found = search(plan, attempt, Faults(explains), seed, examples, self._settings.replay)
        elif isinstance(plan, Covering):
            found = self._coverer.cover(plan, attempt)
        else:
            found = attempt(plan)
        if misfits and found.status in ("passed", "unsupported"):
            return misfits[max(misfits, key=len)]
        return found

    def _description(self, config: Config) -> Description:
        if config not in self._descriptions:
            self.pool.keep_only({config})
            self._descriptions[config] = self.pool.get(config).description
        return self._descriptions[config]

    def _judgement(self, played: _Played) -> Judgement:
        return self._confirmer.blame.checks.get(played.check.id, played.judgement)

    def _records(self, played: _Played) -> Iterator[Record]:
        """One for the check, and one for each further fault that it met."""
        check, engine, judgement = played.check, played.engine, self._judgement(played)
        config, scripts = _config(check, engine) if engine else Config(), self._settings.repro
        parts = None
        if engine and judgement.status in ("passed", "failed"):
            ran, replaced = dict(engine.ran), dict(engine.replaced)
            parts = Parts(requirements=[check.requirement], ran=ran, replaced=replaced)
        for number, each in enumerate([judgement, *played.judgement.others]):
            clue = None
            if each.status == "failed":
                clue = clue_of(each, check.requirement, config, with_steps=bool(scripts))
                clue.number = number
            yield records.result_of(check, each, self._settings), parts, clue


@dataclasses.dataclass(frozen=True)
class _Played:
    check: Check
    judgement: Judgement
    engine: Description | None
    ended: float

    @property
    def failed(self) -> bool:
        return self.judgement.status == "failed"

    @property
    def early(self) -> bool:
        answers = (each.answer for each in (self.judgement, *self.judgement.others))
        return any(each and each.early for each in answers)


def _config(check: Check, engine: Description) -> Config:
    return check.config if engine.configurable else Config(optimize=check.config.optimize)


def _needs(check: Check) -> Iterator[Capability]:
    config = check.config
    settings = {
        Capability.ROUTING: config.routing,
        Capability.EMBEDDINGS: config.embeddings,
        Capability.DRAFTS: config.draft_length,
        Capability.ASYNC_SCHEDULING: config.async_scheduling,
        Capability.VOCAB_COST: config.vocab_size,
    }
    yield from check.needs
    yield from (capability for capability, value in settings.items() if value)
