"""Plays a scenario, and returns a trace of what happened. It judges nothing."""

from __future__ import annotations

import dataclasses
import time
import weakref
from collections.abc import Callable, Iterator, Sequence

from ..checks.scenario import Answer, Call, Misfit, Scenario, Send, evaluate, members
from ..contract import Capability, Config, Description, Request, Unsupported
from ..contract.stepping import Schedule
from ..isolation.engine import Engine


@dataclasses.dataclass(frozen=True, eq=False)
class Exchange:
    """One step, as it went to an engine. An engine's history is made of these."""

    check: str
    calls: tuple[Call, ...]
    is_control: bool
    served: bool
    harmful: bool
    seconds: float
    ended: float

    @property
    def kinds(self) -> tuple[object, object, object]:
        """From the narrowest: these very calls, any with their fields, any served or not."""
        fields = frozenset(name for each in self.calls for name in getattr(each, "params", ()))
        fields |= {"hang_up" for each in self.calls if getattr(each, "hang_up", "")}
        return repr(self.calls), (self.served, fields), self.served


@dataclasses.dataclass
class Trace:
    answers: dict[Send, Answer] = dataclasses.field(default_factory=dict)
    engines: dict[Send, Engine] = dataclasses.field(default_factory=dict)
    """Where each answer came from. One that is known to be fatal came from none."""
    last_step: dict[tuple[Config, str], list[Answer]] = dataclasses.field(default_factory=dict)
    stopped: str = ""
    """Why a step could not be put to the engine."""


class Executor:
    def __init__(
        self, engine_for: Callable[[Config], Engine], retire: Callable[[Config], None]
    ) -> None:
        self._engine_for, self._retire = engine_for, retire
        # Checks share requests. A restart is dear, so what is sure to kill is not sent again.
        self.fatal: dict[tuple[Config, str], list[Answer]] = {}
        self.patience: dict[object, float] = {}
        """How long to wait after a kind of step that is known to do its harm late."""
        self._controls: weakref.WeakKeyDictionary[Engine, dict[str, list[Answer]]]
        self._controls = weakref.WeakKeyDictionary()

    def play(self, scenario: Scenario, config: Config, check: str) -> Trace:
        """Up to the first harm. A control that does none is sent once to each engine."""
        trace, has_ordinary = Trace(), False
        try:
            for sends in map(members, scenario.steps):
                if sends[0].role == "ordinary" and has_ordinary:
                    continue
                answers = self._step(sends, sends[0].config or config, check, trace)
                trace.answers.update(zip(sends, answers, strict=True))
                has_ordinary |= sends[0].role == "ordinary" and answers[0].outcome == "accepted"
                if any(each.harmful for each in answers):
                    break
        except Misfit:
            raise
        except Unsupported as refusal:
            trace.stopped = str(refusal)
        return trace

    def _step(
        self, sends: Sequence[Send], config: Config, check: str, trace: Trace
    ) -> list[Answer]:
        calls = tuple(_filled(each.call, trace) for each in sends)
        key = repr(calls)
        if (config, key) in self.fatal:
            return self.fatal[config, key]
        engine = self._engine_for(config)
        if sends[0].afresh and engine.history:
            self._retire(config)
            engine = self._engine_for(config)
        require(engine.description, _needs(calls, engine.description))
        trace.engines.update(dict.fromkeys(sends, engine))
        controls = self._controls.setdefault(engine, {}) if sends[0].is_control else {}
        is_a_repeat = sends[0].evidence and any(it.call is sends[0].call for it in trace.answers)
        if key in controls and not (is_a_repeat and not sends[1:]):
            return controls[key]
        began, answers = time.monotonic(), engine.send(calls, followed=sends[0].is_control)
        served = all(each.outcome == "accepted" for each in answers)
        harmful, seconds = any(each.harmful for each in answers), engine.used - began
        step = Exchange(check, calls, sends[0].is_control, served, harmful, seconds, engine.used)
        engine.history.append(step)
        if self.patience and (seconds := max(self.patience.get(each, 0) for each in step.kinds)):
            answers = engine.linger(answers, seconds)
        trace.last_step = {(config, key): answers}
        if not any(each.harmful for each in answers):
            controls[key] = answers
        return [_with_vocabulary(each) for each in answers]


def require(engine: Description, capabilities: Iterator[Capability]) -> None:
    if missing := sorted({each.value for each in capabilities if each not in engine.capabilities}):
        raise Unsupported(f"the target does not offer: {', '.join(missing)}")


def _filled(call: Call, trace: Trace) -> Call:
    if not isinstance(call, Request):
        return call
    params = {name: evaluate(value, trace.answers) for name, value in call.params.items()}
    return dataclasses.replace(call, params=params, says=evaluate(call.says, trace.answers))


def _needs(calls: Sequence[Call], engine: Description) -> Iterator[Capability]:
    if isinstance(calls[0], Schedule):
        yield Capability.STEPPING
    for request in (each for each in calls if isinstance(each, Request)):
        truncates = {*request.params} - {*engine.fields} >= {"truncate_prompt_tokens"}
        needed = {
            Capability.BATCH: len(calls) > 1,
            Capability.CHAT: request.form == "chat",
            Capability.EMBEDDINGS: request.form == "embeddings",
            Capability.TEXT: isinstance(request.prompt, str) and request.form == "plain",
            Capability.ROUTES: request.is_body,
            Capability.SAYS: request.says,
            Capability.TOKENS: not isinstance(request.prompt, str),
            Capability.STREAMING: request.stream,
            Capability.HANG_UP: request.hang_up,
            Capability.LOGITS: request.logits,
            Capability.DRAFTS: request.drafts,
            Capability.TRUNCATION: truncates and not request.is_body,
        }
        yield from (capability for capability, holds in needed.items() if holds)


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
