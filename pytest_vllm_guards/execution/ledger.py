"""Plays checks, and holds each result back until no late harm can change it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from ..checks.judgement import Judgement, together, unfit
from ..checks.plans import Attempt, Check
from ..checks.scenario import Misfit, NotInstalled, Scenario
from ..contract import Capability, Config, Description, Unsupported
from ..errors import GuardsError, StartError, StillBusy
from .blame import Blame, checks_in
from .confirming import confirmed
from .engine import Engine
from .executor import require
from .histories import late_failure
from .lessons import Lessons
from .pool import Pool
from .trials import Trials
from .watching import Watchers

_GONE = "the server no longer serves; with --vllm-guards-launch the kit would restart it"


@dataclasses.dataclass(frozen=True)
class Result:
    check: Check
    judgement: Judgement
    config: Config
    engine: Description | None = None
    ended: float = 0.0
    is_an_incident: bool = False
    """It is harm that is no check's doing. `check` was being played when it came."""


def in_playing_order(checks: Sequence[Check], engine: Description) -> list[Check]:
    """Each configuration once, and in it the legal uses first.

    So the engine has shown what it offers before a hostile request can take that away.
    Those that watch the others' replies come last.
    """
    configs = list(dict.fromkeys(_config(each, engine) for each in checks))
    configs.sort(key=lambda each: each.optimize)  # Their import goes on meanwhile.
    places = {each: place for place, each in enumerate(configs)}
    return sorted(
        checks,
        key=lambda it: (bool(it.watch), places[_config(it, engine)], it.expectation != "valid"),
    )


class Ledger:
    """A check is to play, held back, or given out. One that is held back may be played again."""

    def __init__(self, pool: Pool, seed: int = 0, examples: int = 1, replay: object = None) -> None:
        self._pool, self._lessons = pool, Lessons()
        self._settings = Attempt(lambda *_: Judgement("not_run"), True, seed, examples, replay)
        self._descriptions: dict[Config, Description] = {}
        self._checks: dict[str, Check] = {}
        self._to_play: list[Check] = []
        self._held: dict[str, Result] = {}
        self._given: dict[str, Result] = {}
        self._news: list[Result] = []
        self._strays: list[tuple[Engine, Judgement]] = []
        self._blame = Blame(pool, self._lessons)
        self._watchers = Watchers(replay)
        self._playing: Result | None = None
        self._gone = ""
        self.on_failure: Callable[[Result], object] = lambda result: None
        """Called as soon as a check is sure to fail, which may be long before it is given out."""

    def describe(self, config: Config) -> Description:
        if config not in self._descriptions:
            self._pool.keep_only({config})
            self._descriptions[config] = self._pool.get(config).description
        return self._descriptions[config]

    def result(self, check: Check, upcoming: Iterable[Check], engine: Description) -> Result:
        """The upcoming checks are played while this one settles."""
        if check.id not in self._checks:
            new = {each.id: each for each in (check, *upcoming) if each.id not in self._checks}
            self._checks |= new
            self._to_play += new.values()
            for each in new.values():
                self._watchers.add(each)
        while check.id not in self._given:
            if check.id in self._held and self._pool.has_settled(self._held[check.id].ended):
                self._give(self._held.pop(check.id))
            else:
                self._advance(engine)
        return self._given[check.id]

    def news(self, *, interrupted: bool = False) -> list[Result]:
        """The results and incidents since the last call. A later failure replaces a result."""
        news, self._news = self._news, []
        return [*news, *self._held.values()] if interrupted else news

    def _give(self, result: Result) -> None:
        self._given[result.check.id] = result
        self._news.append(result)

    def _advance(self, engine: Description) -> None:
        """Play the next check, and look for late harm. After the last check, wait for it."""
        called_hangs_early = self._pool.calls_hangs_early
        try:
            if self._to_play:
                self._play_next(engine)
            self._blame_strays()
            while True:
                if not self._to_play:
                    self._pool.keep_only(())
                late = self._pool.late_harm(wait=not self._to_play)
                if not late:
                    break
                self._strays += [(each, late_failure(harm)) for each, harm in late]
                self._blame_strays()
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Such as another plugin's alarm. No pass may come of it.
            self._spoil(error)
        if called_hangs_early and not self._pool.calls_hangs_early:
            self._lessons.forget_hangs()
            self._play_again(each for each in self._held.values() if each.judgement.early)

    def _play_next(self, engine: Description) -> None:
        check = self._watchers.settled(self._to_play.pop(0))
        config, last = _config(check, engine), self._playing
        if last is None or last.config != config:
            offered = (it for it in self._to_play if _needs(it) <= {*engine.capabilities})
            configs = (_config(each, engine) for each in offered if not each.watch)
            self._pool.expect(config, next((each for each in configs if each != config), None))
        self._playing = self._held[check.id] = Result(check, Judgement("not_run"), config)
        judgement, running = self._judged(check, config, engine)
        ended = self._pool.clock.monotonic()
        self._playing = self._held[check.id] = Result(
            check, judgement.slim(), config, running, ended
        )
        if judgement.status == "failed" and not judgement.early:
            self.on_failure(self._playing)

    def _judged(
        self, check: Check, config: Config, engine: Description
    ) -> tuple[Judgement, Description | None]:
        if self._gone:
            return Judgement("not_run", self._gone), None
        if features := sorted(each.value for each in _needs(check) & engine.absent):
            reason = f"the engine has no such feature: {', '.join(features)}"
            return Judgement("unsupported", reason, never_had=True), None
        trials, misfits = Trials(self._pool, self._lessons, config, check.id), list[Judgement]()

        def play(scenario: Scenario, replies: bool) -> Judgement:
            found = confirmed(
                trials, scenario, lambda *it: self._strays.append(it), replies=replies
            )
            if found.misfit:
                misfits.append(found)
            self._watchers.note(found, config)
            return found

        try:
            require(engine, _needs(check))
            running = self.describe(config)
            fields = {**running.fields, **engine.fields}  # With those that a hook has added.
            plan = check.plan(dataclasses.replace(running, fields=fields))
            found = plan.run(dataclasses.replace(self._settings, play=play))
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
        # A plan of many scenarios does not pass if the kit could not judge one of them.
        if misfits and found.status in ("passed", "unsupported"):
            return max(misfits, key=lambda each: len(each.reason)), running
        return found, running

    def _blame_strays(self) -> None:
        while self._strays:
            engine, failure = self._strays.pop(0)
            if not (blamed := self._blame.of(failure, engine)):
                continue
            if blamed.check:
                self._correct(blamed.check, blamed.judgement, engine)
            else:
                self._record_incident(blamed.judgement, engine)
            held = (self._held[each] for each in blamed.in_doubt if each in self._held)
            self._play_again(each for each in held if each.judgement.status != "failed")

    def _correct(self, check: str, judgement: Judgement, engine: Engine) -> None:
        self._to_play = [each for each in self._to_play if each.id != check]
        before = self._held.get(check) or self._given.get(check)
        if before and before.judgement.status == "failed":
            judgement = together([before.judgement, *before.judgement.others, judgement])
        result = Result(self._checks[check], judgement.slim(), engine.config, engine.description)
        if check in self._given:
            self._give(result)
        else:
            self._held[check] = result

    def _record_incident(self, failure: Judgement, engine: Engine) -> None:
        """It counts against the check at hand, or the last that its engine was sent."""
        assert self._playing is not None
        played = [] if failure.send else checks_in(engine.history)
        during = self._checks[played[-1]] if played else self._playing.check
        self._news.append(Result(during, failure.slim(), engine.config, is_an_incident=True))

    def _play_again(self, results: Iterable[Result]) -> None:
        self._to_play[:0] = [self._held.pop(each.check.id).check for each in [*results]]

    def _spoil(self, error: BaseException) -> None:
        """The check at hand gets the error, and so does each hang that is not yet certain."""
        self._pool.end_all()
        if isinstance(error, StillBusy):
            self._gone = str(error)
        reason = str(error) if isinstance(error, GuardsError) else f"the kit failed: {error!r}"
        spoilt = Judgement("not_run" if isinstance(error, StillBusy) else "error", reason)
        unsure = [it for it in self._held.values() if it.judgement.status != "failed"]
        for each in [*unsure[-1:], *(it for it in self._held.values() if it.judgement.early)]:
            self._held[each.check.id] = Result(each.check, spoilt, each.config)


def _config(check: Check, engine: Description) -> Config:
    return check.config if engine.configurable else Config(optimize=check.config.optimize)


def _needs(check: Check) -> set[Capability]:
    config = check.config
    settings = {
        Capability.ROUTING: config.routing,
        Capability.EMBEDDINGS: config.embeddings,
        Capability.DRAFTS: config.draft_length,
        Capability.ASYNC_SCHEDULING: config.async_scheduling,
        Capability.VOCAB_COST: config.vocab_size,
    }
    return {*check.needs, *(capability for capability, value in settings.items() if value)}
