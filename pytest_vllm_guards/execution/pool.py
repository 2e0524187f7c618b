"""The engines that are running. None is let go before it has had time to show harm."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import Protocol

from ..checks.scenario import Answer
from ..contract import Capability, Config, Harm, Unsupported
from ..errors import StartError, StillBusy
from ..isolation import misfits
from ..isolation.link import Limits
from ..support.text import one_line, quoted
from .canaries import Canaries
from .engine import Clock, Engine, Link

_RESTART_TRIES = 3
_ROLL_CALL_SECONDS = 1.0


class Starter(Protocol):
    """`isolation.starter.ProcessStarter` says what each member does."""

    def start(self, config: Config) -> Link: ...
    def start_ahead(self, configs: Collection[Config]) -> None: ...
    def close(self) -> None: ...


class Pool:
    def __init__(
        self,
        starter: Starter,
        limits: Limits,
        progress: Callable[[str], None],
        clock: Clock = time,
    ) -> None:
        self._starter, self.limits, self.progress, self.clock = starter, limits, progress, clock
        self.calls_hangs_early = True
        """False once an engine that was called hung before the deadline has answered after all."""
        self.start_harm: dict[str, Harm] = {}
        self._current: dict[Config, Engine] = {}
        self._retired: list[Engine] = []
        self._silent: list[Engine] = []
        self._late_harm: list[tuple[Engine, Answer]] = []
        self._canaries: dict[Config, Canaries] = {}
        """Those of each configuration's last engine."""
        self._failures: dict[Config, StartError | Unsupported] = {}
        self._next: Config | None = None

    def get(self, config: Config) -> Engine:
        if config in self._current and not self._current[config].alive:
            self.retire(config)
        if config not in self._current:
            is_a_restart = config in self._canaries
            self._current[config] = self._start(config)
            self._canaries[config] = self._current[config].canaries
            self._start_ahead(config if is_a_restart else None)
        self._current[config].calls_hangs_early = self.calls_hangs_early
        return self._current[config]

    def current(self, config: Config) -> Engine | None:
        return self._current.get(config)

    def expect(self, now: Config, then: Config | None) -> None:
        """Say which configuration is about to be played, and which comes after it."""
        self._next = then
        if now in self._current:
            self._start_ahead(None)

    def keep_only(self, configs: Collection[Config]) -> None:
        for config in self._current.keys() - configs:
            self.retire(config)

    def retire(self, config: Config) -> None:
        """It gets no more calls. Unless several can run at once, it is gone when this returns."""
        if engine := self._current.pop(config, None):
            self._retired.append(engine)
            self._end_retired(wait=not _runs_beside_others(engine))

    def discard(self) -> None:
        """End the current engines at once. They have served only for a trial."""
        while self._current:
            self._current.popitem()[1].stop()

    def hold_to_deadline(self, engine: Engine) -> None:
        """See whether an early hang is a real one. Meanwhile the run goes on, if it can."""
        self._silent.append(self._current.pop(engine.config))
        self.end_silent(wait=not _runs_beside_others(engine))

    def late_harm(self, *, wait: bool) -> list[tuple[Engine, Answer]]:
        """Send canaries to each engine that is due. With `wait`, see the retired ones out."""
        for engine in self._current.values():
            is_due = self.clock.monotonic() >= engine.sound + _ROLL_CALL_SECONDS
            if engine.alive and engine.history and is_due:
                self._note(engine, engine.roll_call(engine.canaries.of_each_route()))
        self._end_retired(wait=wait)
        self.end_silent(wait=wait)
        found, self._late_harm = self._late_harm, []
        return found

    def has_settled(self, moment: float) -> bool:
        """Whether all that was sent before then has had its time to do harm."""
        if self._late_harm or any(each.began < moment for each in self._silent):
            return False
        settle = self.limits.settle_seconds
        return not settle or all(
            each.sound >= min(moment, each.used) + settle
            for each in (*self._current.values(), *self._retired)
            if each.alive and each.history and each.began < moment
        )

    def end_silent(self, *, wait: bool) -> None:
        for engine in [*self._silent]:
            left = engine.asked + engine.deadline - self.clock.monotonic()
            if engine.link.answers_within(left if wait else 0):
                self.calls_hangs_early = False
            elif left > 0 and not wait:
                continue
            self._silent.remove(engine)
            engine.kill()

    def end_all(self) -> None:
        engines = [*self._current.values(), *self._retired, *self._silent]
        self._current, self._retired, self._silent = {}, [], []
        try:
            self._starter.start_ahead(())
            for engine in engines:
                engine.stop()
        finally:
            for engine in engines:
                engine.kill()

    def close(self) -> None:
        try:
            self.end_all()
        finally:
            self._starter.close()

    def _end_retired(self, *, wait: bool) -> None:
        for engine in [*self._retired]:
            if engine.alive and engine.history:
                until = engine.used + self.limits.settle_seconds
                if not wait and self.clock.monotonic() < until:
                    continue
                self._note(engine, engine.roll_call(engine.canaries.of_each_use(), until))
            self._retired.remove(engine)
            engine.stop()

    def _note(self, engine: Engine, harm: Answer | None) -> None:
        if harm:
            self._late_harm.append((engine, harm))

    def _start_ahead(self, again: Config | None) -> None:
        """Only where that takes nothing from the engine at work. What died once may die again."""
        engine = next(iter(self._current.values()))
        if engine.description.cpu_only and _runs_beside_others(engine):
            likely = {again, self._next} - self._failures.keys()
            self._starter.start_ahead([each for each in likely if each])

    def _start(self, config: Config) -> Engine:
        if config in self._failures:
            raise self._failures[config]
        try:
            return self._serving(config, _RESTART_TRIES)
        except StillBusy:
            raise
        except (StartError, Unsupported) as failure:
            self._failures[config] = failure
            raise

    def _serving(self, config: Config, tries: int) -> Engine:
        engine = Engine(self._starter.start(config), config, self.limits, self.clock)
        last = self._canaries.get(config)
        if last and not engine.description.restartable:  # It is the same server as before.
            engine.canaries = last
        try:
            refusals = (
                engine.refusal_of(it, engine.deadline) for it in engine.canaries.of_each_use()
            )
            trouble = next(filter(None, refusals), None)
            printed = engine.link.explained([trouble] if trouble else [])
        except BaseException:
            engine.kill()
            raise
        if trouble is None:
            for harm in engine.description.harm:
                self.start_harm.setdefault(harm.name, harm)
            return engine
        engine.kill()
        if engine.link.unread:
            raise misfits.of_fields(engine.link.unread)
        # What has started before, and now falls at its first request, is harmed at random.
        outcome, got = trouble.outcome, one_line(trouble.message)
        is_a_restart = last and engine.description.restartable
        if is_a_restart and tries > 1 and outcome != "accepted" and outcome != "rejected":
            harm = Harm(
                name="plain", outcome=outcome, sent="a plain request", got=got, repeated=False
            )
            self.start_harm.setdefault(harm.name, harm)
            return self._serving(config, tries - 1)
        output = quoted(printed[0].output)
        raise StartError(
            f"the engine does not serve a plain request: {outcome}: {got}\n{output}".rstrip()
        )


def _runs_beside_others(engine: Engine) -> bool:
    """Any other may hold a device or a port."""
    return Capability.SEVERAL in engine.description.capabilities
