"""Plays a scenario, and returns a trace of what happened. It judges nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from ..checks.calls import Call, needs
from ..checks.judgement import Trace
from ..checks.scenario import Answer, Misfit, Scenario, Send, evaluate, filled, members
from ..contract import Capability, Config, Description, Request, Unsupported
from ..contract.stepping import Schedule
from .engine import Engine
from .lessons import Lessons, key_of, past_of
from .pool import Pool


class Play:
    """One scenario on the pool's engines, up to the first harm."""

    def __init__(self, pool: Pool, lessons: Lessons, config: Config, check: str) -> None:
        self._pool, self._lessons, self._config, self._check = pool, lessons, config, check
        self.trace = Trace()
        self.engines: dict[Send, Engine] = {}
        """Where each answer came from. One that is known to be fatal came from none."""
        self._controls: set[str] = set()
        """One that a scenario has twice is sent twice, so that the replies can be compared."""

    def run(self, scenario: Scenario) -> Trace:
        self._pool.keep_only({self._config, *(it.config or self._config for it in scenario.sends)})
        has_ordinary = False
        try:
            for step in scenario.steps:
                sends = members(step)
                if sends[0].role == "ordinary" and has_ordinary:
                    continue
                answers = self._step(sends, is_last=step is scenario.steps[-1])
                self.trace.answers.update(zip(sends, answers, strict=True))
                has_ordinary |= sends[0].role == "ordinary" and answers[0].is_served
                if any(map(Send.is_harmed, sends, answers)):
                    break
        except Misfit:
            raise
        except Unsupported as refusal:
            self.trace.stopped = str(refusal)
        return self.trace

    def _step(self, sends: tuple[Send, ...], *, is_last: bool) -> list[Answer]:
        first, calls = sends[0], [filled(each.call, self._evaluated) for each in sends]
        config, key = first.config or self._config, key_of(calls)
        if known := self._lessons.fatal_answers(config, key):
            return known
        if first.afresh and self._pool.get(config).history:
            self._pool.retire(config)
        engine = self._pool.get(config)
        needed = {each for call in calls for each in needs(call, engine.description)}
        require(engine.description, (needed | {Capability.BATCH}) if calls[1:] else needed)
        self.engines.update(dict.fromkeys(sends, engine))
        is_a_repeat = first.role == "control" and key in self._controls
        if first.role == "control":
            self._controls.add(key)
        # Checks share schedules too, and each has an engine of its own and so one outcome.
        is_shared = first.is_control or isinstance(first.call, Schedule)
        if is_shared and not is_a_repeat and (remembered := engine.recall(key)):
            return remembered
        answers = engine.ask(calls)
        past = past_of("" if first.is_control else self._check, key, answers)
        wait = first.wait or self._lessons.wait_after(past)
        canary = first.canary
        if not canary and (wait or _wants_a_canary(sends, answers, is_last)):
            canary = self._canary(engine, sends, calls)
        answers = engine.outcome_of(answers, canary, wait)
        if canary:
            self.trace.canaries.update(dict.fromkeys(sends, (canary, wait)))
        if first.role == "earlier":
            past = first.past
        if isinstance(first.call, Schedule) and first.role != "earlier":
            engine.forget_the_last_schedule(past.check)
        engine.history.append(
            tuple(
                Send(call, "earlier", about=send.about, canary=canary, past=past)
                for send, call in zip(sends, calls, strict=True)
            )
        )
        if is_shared and not any(each.harmful for each in answers):
            engine.remember(key, answers)
        if first.is_control or first.role == "valid":
            engine.canaries.note(answers[0])
        return [_with_vocabulary(each) for each in answers]

    def _evaluated(self, value: object) -> object:
        return evaluate(value, self.trace.answers)

    def _canary(self, engine: Engine, sends: tuple[Send, ...], calls: list[Call]) -> Request:
        case = next((n for n, each in enumerate(sends) if each.role != "bystander"), 0)
        ours = (it for it in self.trace.answers if it.is_control and self.engines.get(it) is engine)
        return engine.canaries.after(calls[case], map(self.trace.answers.__getitem__, ours))


def require(engine: Description, capabilities: Collection[Capability]) -> None:
    if missing := sorted({each.value for each in capabilities if each not in engine.capabilities}):
        raise Unsupported(f"the target does not offer: {', '.join(missing)}")


def _wants_a_canary(sends: tuple[Send, ...], answers: list[Answer], is_last: bool) -> bool:
    """After a legal step that was served, the scenario's next one shows as much."""
    if not all(each.is_served and not each.reply.cancelled for each in answers):
        return True
    if sends[0].is_control or sends[0].role == "earlier":
        return False
    if isinstance(sends[0].call, Schedule):  # It had an engine of its own.
        return False
    is_hostile = any(each.role in ("invalid", "either") for each in sends)
    return is_last or is_hostile or any(each.reply.hung_up for each in answers)


def _with_vocabulary(answer: Answer) -> Answer:
    if answer.drawn is None or answer.drawn.encoding is None:
        return answer
    from ..vocab import Layout  # Not at the top: most runs need neither numpy nor a tokenizer.

    known = Layout.named(answer.drawn.encoding).vocabulary()
    vocabulary = Description(
        name=answer.drawn.encoding,
        version="",
        capabilities=(),
        vocab_size=known.size,
        unassigned=known.unassigned.tolist(),
        added=known.special.tolist(),
    )
    return dataclasses.replace(
        answer, drawn=dataclasses.replace(answer.drawn, vocabulary=vocabulary)
    )
