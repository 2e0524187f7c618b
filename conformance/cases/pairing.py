"""Sends a case of the guard `streams` whole and streamed, and has rules judge the stream."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.judgement import Judgement, Trace, judge
from pytest_vllm_guards.checks.plans import Attempt
from pytest_vllm_guards.checks.scenario import (
    Answer,
    Formula,
    Role,
    Scenario,
    Send,
    expect,
    formula,
    rule,
)
from pytest_vllm_guards.contract import Capability, Reply, Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES
from pytest_vllm_guards.contract.syntaxes import CALLS, REASONINGS, THOUGHT

from .entries import resolved
from .streamed import APIS, NAMED, QUESTION, TOOLS, WITH_CHOICES, Streamed
from .subject import Subject
from .wholes import UNSTEADY

_TOKENS, _SCRIPT_TOKENS = 32, 200
_ARGUMENTS = '{"a": "b c"}'
_TURNS = "sswswwsswwswsswsww"
"""The streams and whole replies between the first and the last, for ten of each.

Noise makes all whole replies alike and all streams unlike them with a chance of about 4**-10 at
most. The order has no period, as a balancer may hand requests to its replicas in turn.
"""


class Syntax(NamedTuple):
    """A thought and a call, as the engine's parsers read them. Empty where it has no parser."""

    thought: str = ""
    call: str = ""
    required_call: str = ""
    named_call: str = ""
    """An engine that forces a call may hold the model to a syntax of its own."""


@dataclass(frozen=True)
class Pair:
    """As a plan. The stream is first sent as a control, so that all its checks share one reply."""

    engine: Subject
    case: Streamed
    rules: Callable[[Syntax, list[Send]], Sequence[Formula]]
    """From the earlier requests that are this one, whole or streamed."""
    compares: bool = False
    """The rules hold the stream against those, so the model's noise may break them."""
    stream_options: Mapping[str, Any] | None = None
    """None asks for the usage, where a stream must ask for it."""

    def run(self, attempt: Attempt) -> Judgement:
        if "syntax" not in attempt.notes:
            attempt.notes["syntax"] = _learnt(self.engine, attempt)
        syntax: Syntax = attempt.notes["syntax"]
        found = self._first_look(self._scenario(syntax, "control"), attempt)
        is_harm = found.answer is not None and found.answer.harmful
        if is_harm or not (found.status == "failed" or found.lacking):
            return found
        role: Role = "either" if self.case.optional else "valid"
        if not self.compares or self.engine.can(Capability.SAYS):
            return attempt(self._scenario(syntax, role))
        found = attempt(self._scenario(syntax, role, _TURNS))
        if found.reason == UNSTEADY and self.engine.can(Capability.LOGITS):
            return attempt(self._scenario(syntax, role, _TURNS, steered=True))
        return found

    def _first_look(self, scenario: Scenario, attempt: Attempt) -> Judgement:
        """Its answers are kept, as an engine's own controls are lost with each restart."""
        key = f"pair {self.case.config} {[each.call for each in scenario.sends]}"
        if kept := attempt.notes.get(key):
            found = judge(scenario, Trace(dict(zip(scenario.sends, kept, strict=True))))
            if found.status == "passed":
                return found
        found = attempt.glance(scenario)
        if found.status == "passed":
            attempt.notes[key] = [found.answers[each] for each in scenario.sends]
        return found

    def _scenario(
        self, syntax: Syntax, role: Role, turns: str = "", steered: bool = False
    ) -> Scenario:
        case, plain = self.case, _request(self.engine, Streamed(on=self.case.on), syntax)
        whole, controls = _request(self.engine, case, syntax), [Send(plain, "control")]
        if role != "control":  # A server need not stream at all.
            controls.append(Send(_streamed(plain, None), "control"))
        if steered:
            whole = replace(whole, logits=self.engine.favouring("a"))
        evidence = [*case.evidence, has_choices(case.choices)]
        if case.stop:
            controls.append(unstopped := Send(_without(whole, case.matters), "control"))
            name = "stop_sequences" if case.on == "messages" else "stop"
            whole = _with(whole, {name: stop_strings(unstopped, case.stop)})
            evidence += [] if case.stop == "begun" else [is_shorter_than(unstopped)]
        if case.limit == 0:
            controls.append(echoed := Send(_with(whole, {"max_tokens": 1}), "control"))
            whole = _with(whole, {"max_tokens": zero_if_it_echoes(echoed)})
        if case.matters:
            controls.append(without := Send(_without(whole, case.matters), "control"))
            evidence.append(differs_from(without))
        if whole == plain:
            del controls[0]
        streamed = _streamed(whole, self.stream_options)
        # With no output at all, a control fails for that.
        first: Role = "either" if case.limit == 1 and role != "control" else "control"
        sends = [Send(whole, first, evidence=evidence, about=case.about)]
        for turn in turns:
            sends.append(Send(whole, first) if turn == "w" else Send(streamed, role))
        last = Send(streamed, role, self.rules(syntax, sends), about=case.about)
        return Scenario([*controls, *sends, last])


def _request(engine: Subject, case: Streamed, syntax: Syntax) -> Request:
    said = _said(engine, case, syntax) if engine.can(Capability.SAYS) else {}
    limit = case.limit if case.limit is not None else _SCRIPT_TOKENS if said else _TOKENS
    fields = {"temperature": 0, **resolved(dict(case.fields), engine)}
    if case.on not in APIS:
        if case.on not in engine.described.routes:
            raise Unsupported(f"the target has no route {case.on}")
        return replace(engine.request(**fields, max_tokens=limit), route=case.on, **said)
    shape = ROUTES[case.on]
    fields[shape.length] = limit
    if shape.conversation == "messages":
        fields.setdefault("messages", [{"role": "user", "content": case.question}])
    else:
        fields.setdefault(shape.texts[0], case.question)
    return Request("", fields, "json", route=case.on, **said)


def _said(engine: Subject, case: Streamed, syntax: Syntax) -> dict[str, Any]:
    calls = {**syntax._asdict(), "bare_call": syntax.call.replace(_ARGUMENTS, "{}")}
    del calls["thought"]
    thought = syntax.thought if case.on in TOOLS else ""
    if any(f"{{{name}}}" in case.script and not each for name, each in calls.items()):
        raise Unsupported("the engine reads no such call in a syntax that the kit knows")
    says = case.script.format(thought=thought, **calls)
    if says:
        return {"says": says, "pace": case.pace}
    if engine.described.end_token is None:
        raise Unsupported("the target names no token that ends an output")
    return {"emits": [engine.described.end_token]}


def _streamed(whole: Request, options: Mapping[str, Any] | None) -> Request:
    if not whole.is_body:
        return replace(whole, stream=True)
    if options is None and whole.route in WITH_CHOICES:
        options = {"include_usage": True}
    return _with(whole, {"stream": True, **({"stream_options": options} if options else {})})


def _with(request: Request, fields: Mapping[str, Any]) -> Request:
    return replace(request, params={**request.params, **fields})


def _without(request: Request, field: str) -> Request:
    return replace(request, params={k: v for k, v in request.params.items() if k != field})


def _learnt(engine: Subject, attempt: Attempt) -> Syntax:
    """The model says each syntax in turn, until one comes back parsed."""

    def reply_to(text: str, **fields: Any) -> Reply:
        request = _request(engine, Streamed(on="chat", fields=fields), Syntax())
        send = Send(replace(request, says=text), "control")
        answer = attempt.glance(Scenario([send])).answers.get(send)
        return answer.reply if answer else Reply()

    def is_a_thought(text: str) -> bool:
        return (reply_to(f"{text}a").reasoning or "").strip() == THOUGHT

    def first_call(texts: Iterable[str], **choice: Any) -> str:
        for text in texts:
            calls = reply_to(thought + text, tools=[TOOLS["chat"]], **choice).calls
            if ["".join(each.split()) for _, each in calls] == ["".join(_ARGUMENTS.split())]:
                return text
        return ""

    if not engine.can(Capability.SAYS):
        return Syntax()
    thought = next(filter(is_a_thought, REASONINGS.values()), "")
    if not (call := first_call(CALLS.values())):
        return Syntax(thought)
    forced = (call, f"[{CALLS['llama']}]", _ARGUMENTS)
    return Syntax(
        thought, call, *(first_call(forced, tool_choice=it) for it in ("required", NAMED))
    )


@formula
def zero_if_it_echoes(echoed: Answer) -> int:
    """A server without `echo` may take a limit of 0 for none, and then never end."""
    if QUESTION not in (echoed.reply.text or ""):
        raise Unsupported("the engine does not echo")
    return 0


@formula
def stop_strings(unstopped: Answer, where: str) -> list[str]:
    """Across a space if there is one, and so of several tokens."""
    reply = unstopped.reply
    text = (reply.text or "").removeprefix(reply.reasoning or "") or reply.text or ""
    if isinstance(unstopped.request, Request) and unstopped.request.params.get("echo"):
        text = text.removeprefix(unstopped.request.params["prompt"])
    if len(text) < 8 or "\ufffd" in text:
        raise Unsupported("the model says too little text to take a stop string from")
    if where == "first":
        return [text[:4]]
    if where == "begun":
        return [text[-3:] + "#never#"]
    space = text.find(" ", len(text) // 3, -3)
    middle = space if space > 2 else len(text) // 2
    return [text[middle - 2 : middle + 3]]


@rule
def is_shorter_than(answer: Answer, unstopped: Answer) -> None:
    holds = len(answer.reply.text or "") < len(unstopped.reply.text or "")
    expect(holds, "an output that the stop string has ended", repr(answer.reply.text))


@rule
def differs_from(answer: Answer, without: Answer) -> None:
    def shown(reply: Reply) -> str:
        tokens = [it.token for each in reply.scored or () for it in each]
        return json.dumps([reply.text, len(reply.calls), tokens])

    holds = shown(answer.reply) != shown(without.reply)
    expect(holds, "a reply that the field has changed", "the same as without it")


@rule
def has_choices(answer: Answer, count: int) -> None:
    expect(answer.reply.completions == count, f"{count} choices", f"{answer.reply.completions}")
