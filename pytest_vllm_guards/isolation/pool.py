"""The engines that are running. None is let go before it has had time to show harm."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

from ..checks.scenario import Answer
from ..contract import Capability, Config, Harm, Unsupported
from .engine import Engine, Limits, StartError, StillBusy
from .launcher import Launcher
from .spares import Spares

_RESTART_TRIES = 3


class Pool:
    def __init__(self, launcher: Launcher, limits: Limits, progress: Callable[[str], None]) -> None:
        self.launcher, self.limits, self.progress = launcher, limits, progress
        self.hasty = True
        """False once an engine that was called hung before the deadline has answered after all."""
        self.late_harm: list[tuple[Engine, Answer]] = []
        self.start_harm: dict[str, Harm] = {}
        self._current: dict[Config, Engine] = {}
        self._spares = Spares(launcher, limits.start_seconds)
        self._spent: Config | None = None
        """The last one whose engine died."""
        self._retired: list[Engine] = []
        self._silent: list[Engine] = []
        self._restartable: set[Config] = set()
        self._failures: dict[Config, StartError | Unsupported] = {}

    def get(self, config: Config) -> Engine:
        if config in self._current and not self._current[config].alive:
            self.retire(config)
        if config not in self._current:
            engine = self._current[config] = self._start(config)
            if config == self._spent and _has_spares(engine):
                self._spares.add(config)
        self._current[config].hasty = self.hasty
        return self._current[config]

    def expect(self, now: Config, then: Config | None) -> None:
        """Begin the next configuration's start, if that takes nothing from the engine at work."""
        self._spares.keep_only({now, then or now})
        if then and then not in self._failures and any(map(_has_spares, self._current.values())):
            self._spares.add(then)

    def keep_only(self, configs: Collection[Config]) -> None:
        for config in self._current.keys() - configs:
            self.retire(config)

    def retire(self, config: Config) -> None:
        """It gets no more calls. Unless two can run at once, it is gone when this returns."""
        if engine := self._current.pop(config, None):
            self._spent = self._spent if engine.alive else config
            self._retired.append(engine)
            self.tend(wait=not _runs_beside_others(engine), silent=False)

    def discard(self, config: Config) -> None:
        if engine := self._current.pop(config, None):
            engine.stop()

    def hold_to_deadline(self, engine: Engine) -> None:
        """See whether an early hang is a real one. Meanwhile the run goes on, if it can."""
        self._spent = engine.config
        self._silent.append(self._current.pop(engine.config))
        self.tend(wait=not _runs_beside_others(engine))

    def tend(self, *, wait: bool, silent: bool = True) -> None:
        """End the engines whose time is up, or wait for that."""
        for engine in [*self._retired]:
            until = engine.used + self.limits.settle_seconds
            if engine.alive and engine.history:
                if not wait and time.monotonic() < until:
                    continue
                if harm := engine.wait(until):
                    self.late_harm.append((engine, harm))
            self._retired.remove(engine)
            engine.stop()
        for engine in [*self._silent] * silent:
            if (hangs := engine.stays_silent(wait=wait)) is not None:
                self.hasty &= hangs
                self._silent.remove(engine)
                engine.kill()

    def has_settled(self, moment: float) -> bool:
        """Whether all that was sent before then has had its time to do harm."""
        settle = self.limits.settle_seconds
        return not any(each.began < moment for each in self._silent) and all(
            each.sound >= min(moment, each.used) + settle
            for each in (*self._current.values(), *self._retired)
            if each.alive and each.history and each.began < moment
        )

    def end_all(self) -> None:
        engines = [*self._current.values(), *self._retired, *self._silent]
        self._current, self._retired, self._silent = {}, [], []
        try:
            self._spares.keep_only(())
            for engine in engines:
                engine.stop()
        finally:
            for engine in engines:
                engine.kill()

    def close(self) -> None:
        try:
            self.end_all()
        finally:
            self.launcher.close()

    def _start(self, config: Config, tries: int = _RESTART_TRIES) -> Engine:
        if config in self._failures:
            raise self._failures[config]
        try:
            spare = self._spares.take(config)
            engine = Engine(self.launcher, config, self.limits, self.progress, spare)
        except (StartError, Unsupported) as failure:
            # What has started before, and now falls at its first request, is harmed at random.
            harm = getattr(failure, "harm", None)
            if harm and config in self._restartable and tries > 1:
                self.start_harm.setdefault(harm.name, harm)
                return self._start(config, tries - 1)
            if not isinstance(failure, StillBusy):
                self._failures[config] = failure
            raise
        if engine.description.restartable:
            self._restartable.add(config)
        for harm in engine.description.harm:
            self.start_harm.setdefault(harm.name, harm)
        return engine


def _has_spares(engine: Engine) -> bool:
    return engine.description.cpu_only and _runs_beside_others(engine)


def _runs_beside_others(engine: Engine) -> bool:
    """Any other may hold a device or a port."""
    return Capability.VOCAB_COST in engine.description.capabilities
