"""How a case of a route is played: its controls, and what an everyday use must get.

A server that offers a route must serve its everyday uses, with something in the reply. What a
sound server may still do is ruled out by controls, and never by the wording of a refusal.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt, Plan
from pytest_vllm_guards.checks.scenario import Answer, Formula, Scenario, Send, Words, expect, rule
from pytest_vllm_guards.contract import Capability, Reply, Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES, Route

from .entries import Changes, Entry, Variation, resolved
from .subject import Subject

WHOLE_BODIES = [Capability.ROUTES]
_SHORT_REPLY, _LONG_REPLY = 16, 256  # A model that thinks opens with a few tokens that are no text.


def turns(*roles: str, content: Any = "a") -> list[dict[str, Any]]:
    return [{"role": each, "content": content} for each in roles]


def dialogue(count: int) -> list[dict[str, Any]]:
    """The user and the assistant speak in turn."""
    return turns(*(("user", "assistant")[n % 2] for n in range(count)))


def on_its_route(engine: Subject, case: Variation) -> Plan:
    request, shape = case.request(engine), case.entry.shape
    sent = Send(request, case.role, about=resolved(case.about, engine))
    # Some servers take one prompt at a time by design, and their dialect says so.
    is_a_batch = isinstance(request.params.get("prompt"), list)
    if case.role == "valid" and is_a_batch and "prompts" in engine.described.also_legal:
        sent = replace(sent, role="either")
    if sent.role != "valid":
        return Scenario([*controls(engine, case.entry, case.ordinary(engine), has_result()), sent])
    steps = _controls_of_a_use(engine, case, request.params)
    sent = replace(sent, rules=_rules_of_a_use(shape, request.params))
    if _must_speak(shape, request.params):
        return _until_it_speaks(engine, steps, sent, request)
    return Scenario([*steps, sent])


def controls(
    engine: Subject, entry: Entry, ordinary: Sequence[Changes], *evidence: Formula
) -> list[Send]:
    """They do not hold back the case: a feature that is refused must still do no harm."""
    lesser = [Send(entry.request(engine, entry.less), "control")] if entry.less else []
    shown = [*evidence, *map(has_a_longer_prompt, lesser)]
    if entry.name in engine.described.unclaimed:
        shown.append(is_not_claimed(entry.name))
    about = {entry.name or entry.route: Words(f"an ordinary {entry.name or 'request'}")}
    legal = Send(entry.request(engine), "control", evidence=shown, about=about)
    plain = [] if engine.plain().call == legal.call else [engine.plain()]
    others = (Send(entry.request(engine, each), "ordinary") for each in ordinary)
    return [*plain, *lesser, legal, *others]


def _rules_of_a_use(shape: Route, body: Mapping[str, Any]) -> list[Formula]:
    if shape.batch in body:
        inputs = len(body[shape.batch]) if isinstance(body[shape.batch], list) else 1
        return [has_results(min(inputs, body.get("top_n", inputs)), inputs)]
    return [has_tokens()] if "tokens" in shape.results else []


def _controls_of_a_use(engine: Subject, case: Variation, body: Mapping[str, Any]) -> list[Send]:
    entry, key = case.entry, case.entry.shape.conversation
    # A server may pass over a feature, and some IDs have no text. Any other empty reply fails.
    evidence = [has_result()] if entry.legal or entry.route == "detokenize" else []
    if body == entry.body(engine):
        return controls(engine, entry, (), *evidence)
    messages = body[key] if isinstance(body.get(key), list) else []
    ordinary = case.ordinary(engine) if case.optional else []
    if "system" in (*body, *(each.get("role") for each in messages)) or "instructions" in body:
        # The templates that have no system role, as Gemma 2's, also make the roles alternate.
        ordinary = [{key: turns("user", "user")}]
    steps = controls(engine, entry, ordinary, *evidence, leaves_room(entry.room))
    if len(messages) > 3:  # What a turn takes depends on the template, so it is measured.
        one = Send(entry.request(engine, {key: dialogue(1)}), "control")
        room = leaves_room(entry.room, one, len(messages) - 3)
        steps += [one, Send(entry.request(engine, {key: dialogue(3)}), "control", evidence=[room])]
    return steps


def _must_speak(shape: Route, body: Mapping[str, Any]) -> bool:
    """A limit of its own may end it before any text, and a parser drops a call that is cut."""
    if not shape.length or body.get(shape.length) != shape.probe[shape.length]:
        return False
    return "max_completion_tokens" not in body and "tool_choice" not in body


def _until_it_speaks(engine: Subject, steps: list[Send], case: Send, request: Request) -> Plan:
    """A model may end at once, or begin with no text. So only the last try can fail for that."""

    def asked(tokens: int = _SHORT_REPLY, **params: Any) -> Request:
        params[ROUTES[request.route].length] = tokens
        return replace(request, params={**request.params, **params})

    tries = [asked(), asked(temperature=1), asked(temperature=0.9)]
    # Where the model cannot be made to speak, it must be seen to speak on a route like this one.
    witnesses = steps[:1]
    if request.route not in ("completions", "chat"):
        if "chat" in engine.described.routes:
            witnesses = [Send(Entry("chat").request(engine, {"max_tokens": 16}), "control")]
    elif engine.can(Capability.LOGITS):
        tries.append(replace(asked(), logits=engine.favouring("a")))
        witnesses = []
    elif engine.knows("min_tokens") and "min_tokens" not in engine.described.unclaimed:
        tries.append(asked(min_tokens=_SHORT_REPLY))
        witnesses = []
    tokens = min(_LONG_REPLY, (engine.described.context_length or _LONG_REPLY) // 4)
    rules = [*case.rules, says_something(*witnesses)]
    last = replace(case, call=asked(tokens, temperature=1), rules=rules)
    speaks = [says_something()]
    first = [Scenario([*steps, replace(case, call=each, evidence=speaks)]) for each in tries]
    return WhileSilent([*first, Scenario([*dict.fromkeys([*steps, *witnesses]), last])])


@dataclass(frozen=True)
class WhileSilent:
    tries: Sequence[Scenario]

    def run(self, attempt: Attempt) -> Judgement:
        for scenario in self.tries:
            found = attempt(scenario)
            has_spoken = found.answer and not _is_silent(found.answer.reply)
            if found.status != "unsupported" or found.lacking or has_spoken:
                break
        return found


def _is_silent(reply: Reply) -> bool:
    """Reasoning counts, also where a server only tells how much of it there was."""
    details = [each for each in (reply.usage or {}).values() if isinstance(each, dict)]
    if any(each.get("reasoning_tokens") for each in (reply.usage or {}, *details)):
        return False
    completions: Sequence[Any] = reply.choices or [reply]
    return not all(each.text or each.calls for each in completions)


@rule
def has_result(answer: Answer) -> None:
    """A model may end at once, or call a tool and say nothing."""
    holds = answer.has_output or answer.reply.prompt_length
    expect(holds, "a reply with what was asked for", "an empty one")


@rule
def has_results(answer: Answer, least: int, most: int) -> None:
    reply = answer.reply
    if reply.vectors is not None or reply.scores is not None:
        count = answer.length  # Of those that hold something.
    elif reply.completions is not None:
        count = reply.completions
    else:
        return expect(answer.has_output, "one result for each input", "an empty reply")
    expect(least <= count <= most, "one result for each input", f"{count} for {most}")


@rule
def has_tokens(answer: Answer) -> None:
    expect(answer.has_output, "the tokens of its text", "none")


@rule
def says_something(answer: Answer, *witnesses: Answer) -> None:
    reply = answer.reply
    if reply.text is None and not reply.calls:
        raise Unsupported("the target does not show the text of a reply")
    ended_at_once = _is_silent(reply) and reply.finish_reason == "stop" and answer.length <= 1
    if ended_at_once and any(_is_silent(each.reply) for each in witnesses):
        raise Unsupported("the model ends at once, and cannot be made to say more")
    expect(not _is_silent(reply), "a reply with text or a tool call", "an empty one")


@rule
def has_a_longer_prompt(answer: Answer, lesser: Answer) -> None:
    """Some servers pass over a field or a part that they do not know."""
    more, less = answer.reply.prompt_length, lesser.reply.prompt_length
    if more and less:
        expect(more > less, "the feature adds to the prompt", f"{more} tokens, and {less} without")


@rule
def is_not_claimed(answer: Answer, medium: str) -> None:
    raise Unsupported(f"the engine does not claim that its model takes any {medium}")


@rule
def leaves_room(answer: Answer, tokens: int, shorter: Answer | None = None, more: int = 0) -> None:
    """For a reply, so many tokens, and `more` turns. `shorter` has two turns fewer than this."""
    length, context = answer.reply.prompt_length or 0, answer.engine.context_length
    if shorter is not None:
        tokens += (length - (shorter.reply.prompt_length or 0)) * more // 2
    if context and length + tokens + _SHORT_REPLY > context:
        raise Unsupported(f"the context of {context} tokens may be too short for this case")
