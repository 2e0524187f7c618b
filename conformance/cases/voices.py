"""Finds how the model of a parser writes, and puts a speech that way.

The parser's own grammar and markers come first. The kit's tables fill in for a parser that does not
tell, and a syntax from them counts only once the parser has read the simplest output in it.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.judgement import Judgement, together
from pytest_vllm_guards.checks.plans import Attempt, Plan
from pytest_vllm_guards.checks.scenario import Answer, Lacking, Misfit, Scenario, Send
from pytest_vllm_guards.contract import Capability, Choice, Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES
from pytest_vllm_guards.contract.syntaxes import (
    AROUND_THOUGHTS,
    MARKER,
    SYNTAXES,
    Syntax,
    markers_in,
    texts_of,
)

from .entries import Changes, Entry
from .said import calls_of, choices_of, content_of
from .speeches import CALLS, ONE, OWN_END, OWN_START, THOUGHTS, Speech
from .subject import Subject

AT_ONCE = (1024,)
"""As a pace: as many tokens as a step can yield."""
_NO_CALL = "no well-formed call is known for this parser"
_TRIAL_PACE = (3,)
_SWITCHED_ON = {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}
"""What chat templates call the switch for reasoning."""
_TEMPLATE_TOKENS, _SPARE_TOKENS, _LIKELIEST = 120, 40, 3


class Thinking(NamedTuple):
    opening: str
    closing: str
    options: Mapping[str, Any]
    """For the chat template."""
    opened: bool
    """The opening is the end of the prompt."""


@dataclasses.dataclass(frozen=True)
class Voice:
    engine: Subject
    parser: str
    """For `Request.parser`."""
    syntax: Syntax | None = None
    grammar: Syntax | None = None
    """The syntax to which the engine's own grammar holds the model."""
    thinking: Thinking | None = None
    without_calls: Unsupported = Unsupported(_NO_CALL)  # noqa: RUF009
    """Why there is no `syntax`. For the engine's own parser, that leaves the guard unproven."""

    def fitted(self, speech: Speech) -> Speech:
        """Without what this model has no way to write."""
        syntax, calls = self.syntax, speech.calls
        if speech.thought and not (self.thinking and self.thinking.opened >= speech.opened):
            how = " after a prompt that opens it" if self.thinking else ""
            raise Unsupported(f"no reasoning{how} is known that the parser reads")
        start = self.thinking.closing if self.thinking and speech.thought else ""
        if syntax is None:
            if calls or not start:
                raise self.without_calls
        else:
            start = start or (syntax.opening + syntax.call).lstrip()
            calls = [(name, self._writable(syntax, name, each)) for name, each in calls]
            calls = calls[:1] if syntax.between is None else calls
            if calls and (speech.after or speech.words) and not syntax.after_words:
                if speech.after or not (speech.thought or speech.cut_after):
                    raise Unsupported("this model writes no text beside its calls")
                speech = dataclasses.replace(speech, words="")
            is_framed = syntax.frame or (speech.topic and not syntax.after_words)
            if is_framed and not (calls or self.thinking):
                raise Unsupported("this model writes its text between markers, or never before one")
            if speech.after and not (syntax.closing or syntax.call).endswith(">"):
                raise Unsupported("this model has no marker after which text can follow a call")
        half = (MARKER.findall(start) or [start])[0][:4].strip()
        texts = {it: getattr(speech, it).replace(OWN_START, half) for it in ("words", "thought")}
        return dataclasses.replace(speech, calls=calls, **texts)

    def text(self, speech: Speech) -> str:
        text = speech.words
        if self.syntax and speech.calls:
            text += self.syntax.written(speech.calls, **speech.layout) + speech.after
        if not self.thinking:
            return text
        opening, closing, _, opened = self.thinking
        if speech.calls and self.syntax:
            closing = closing.removesuffix(self.syntax.frame)
        return f"{'' if opened else opening}{speech.thought}{closing}{text}"

    def request(
        self,
        speech: Speech,
        route: str = "chat",
        pace: Sequence[int] = (),
        changes: Changes | None = None,
    ) -> Request:
        """With a pace, it is streamed. The limit of tokens leaves room for the whole speech."""
        says, body = self.text(speech), dict[str, Any]()
        if self.syntax:
            body["tools"] = [tool(route, *each) for each in speech.tools.items()]
        if self.thinking:
            opening, _, options, opened = self.thinking
            if options := {**options, **({"reply_begins": opening} if opened else {})}:
                body["chat_template_kwargs"] = options
        body |= {**speech.beside, **(changes or {})}
        room = self.engine.context - _TEMPLATE_TOKENS - len(json.dumps(body))
        body.setdefault(ROUTES[route].length, min(room, len(says.encode()) + _SPARE_TOKENS))
        request = Entry(route).request(self.engine, body | (streamed(route) if pace else {}))
        return dataclasses.replace(self.saying(request, says, pace), parser=self.parser)

    def saying(self, request: Request, says: str, pace: Sequence[int] = ()) -> Request:
        paced = self.engine.can(Capability.PACE)
        return dataclasses.replace(request, says=says, pace=(pace or AT_ONCE) if paced else ())

    def unparsed(self, says: str) -> Send:
        """A plain completion, which counts the tokens of the text."""
        most = min(self.engine.context - _SPARE_TOKENS, len(says.encode()) + 1)
        return Send(self.saying(self.engine.request(max_tokens=most), says), "control")

    def _writable(self, syntax: Syntax, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if "-" in name and syntax.values in ("python", "gemma"):
            raise Unsupported("this model's syntax has no names with a hyphen")
        kept = {k: v for k, v in arguments.items() if syntax.nests or type(v) not in (list, dict)}
        for key, value in kept.items():
            is_framed = (
                "$value\n" in syntax.tags.get("", "$value\n") and "string" not in syntax.tags
            )
            if str(value).endswith("\n") and not is_framed:
                raise Unsupported("this model's syntax leaves a value's last line break open")
            if OWN_END in str(value):
                ends = MARKER.findall(syntax.call)
                if not (ends and self.grammar and syntax.values == "json"):
                    raise Unsupported("no grammar says that a string can hold the end of a call")
                kept[key] = value.replace(OWN_END, ends[-1])
        if arguments and not kept:
            raise Unsupported("the kit cannot write a nested value in this model's syntax")
        return kept


def tool(route: str, name: str, schema: Any, **more: Any) -> dict[str, Any]:
    if route == "messages":
        return {"name": name, "input_schema": schema, **more}
    function = {"name": name, "parameters": schema, **more}
    if route == "responses":
        return {"type": "function", "strict": False, **function}
    return {"type": "function", "function": function}


def streamed(route: str) -> dict[str, Any]:
    return {"stream": True} | (
        {"stream_options": {"include_usage": True}} if route == "chat" else {}
    )


@dataclasses.dataclass(frozen=True)
class InItsVoice:
    """A plan that finds the voice, once a run, and then plays plans until one does not pass."""

    engine: Subject
    parser: str
    """Empty for those that the engine is started with."""
    plans: Callable[[Voice], Iterable[Plan]]
    opened: bool = False
    """If the parser can read that, the prompt opens the reasoning."""

    def run(self, attempt: Attempt) -> Judgement:
        key = f"voice {self.parser} {self.opened}"
        audition = _Audition(self.engine, self.parser, attempt)
        if key not in attempt.notes:
            attempt.notes[key] = audition.voice(self.opened)
        found = attempt.notes[key]
        if isinstance(found, Voice):
            try:
                found = self._played(found, attempt)
            except Unsupported as reason:
                kinds = isinstance(reason, Misfit), isinstance(reason, Lacking)
                found = Judgement("unsupported", str(reason), misfit=kinds[0], lacking=kinds[1])
        return together([*audition.harm, found]) if audition.harm else found

    def _played(self, voice: Voice, attempt: Attempt) -> Judgement:
        for plan in self.plans(voice):
            found = plan.run(attempt)
            if found.status != "passed":
                break
        return found


class _Refused(Exception):
    """Carries the judgement of a trial that could not be served."""


class _Audition:
    def __init__(self, engine: Subject, parser: str, attempt: Attempt) -> None:
        self._attempt, self.harm = attempt, list[Judgement]()
        syntaxes = engine.described.syntaxes
        switches = bool(parser) and parser.partition("+")[0] in syntaxes
        self._silent = Voice(engine, parser if switches else "")
        names = {each.partition(".")[0]: each for each in parser.split("+") if each}
        self._parts = list(names or ("call", "reasoning"))
        self._learnt = {it: syntaxes.get(names[it] if switches else it, {}) for it in self._parts}

    def voice(self, opened: bool) -> Voice | Judgement:
        if unfit := [each["unfit"] for each in self._learnt.values() if "unfit" in each]:
            return Judgement("unsupported", f"the parser cannot run here: {unfit[0]}")
        voice = self._silent
        try:
            if "reasoning" in self._parts:
                thinking = self._thinking(opened) or self._thinking(not opened)
                voice = dataclasses.replace(voice, thinking=thinking)
            if "call" in self._parts:
                voice = self._calling(voice)
        except _Refused as refusal:
            # A server with no tool parser refuses tools, and may still reason or obey a format.
            if self._parts[1:] and not self._silent.parser:
                return dataclasses.replace(voice, without_calls=Lacking(refusal.args[0].reason))
            return refusal.args[0]  # type: ignore[no-any-return]
        return voice

    def _thinking(self, opened: bool) -> Thinking | None:
        """One that is read whole and streamed, or else the first that is read in one way."""
        speech, partly = THOUGHTS["one"], None
        for around in self._markers_of_thoughts():
            for options in ({}, _SWITCHED_ON):
                thinking = Thinking(*around, options, opened)
                voice = dataclasses.replace(self._silent, thinking=thinking)
                ways = [self._reads(voice, speech, pace) for pace in ((), _TRIAL_PACE)]
                if all(ways):
                    return thinking
                # A stream may also know an open prompt only for a message that is continued.
                if not partly and (ways[0] if opened else any(ways)):
                    partly = thinking
            if partly:
                break
        return partly

    def _markers_of_thoughts(self) -> list[tuple[str, str]]:
        """The table has what follows a marker, which a parser does not tell."""
        if own := self._learnt["reasoning"].get("reasoning"):
            longer = (it for it in AROUND_THOUGHTS.values() if all(map(str.startswith, it, own)))
            return list(dict.fromkeys([*longer, tuple(own)]))
        return list(AROUND_THOUGHTS.values())

    def _calling(self, voice: Voice) -> Voice:
        own = self._learnt["call"].get("call")
        grammar = Syntax(**own) if own else None
        voices = [
            dataclasses.replace(voice, syntax=each, grammar=grammar)
            for each in self._syntaxes(grammar)
        ]
        speech = CALLS["one"]
        trials = [*((it, ()) for it in voices), *((it, _TRIAL_PACE) for it in voices[:_LIKELIEST])]
        for each, pace in trials:
            if self._reads(each, speech, pace):
                return each
        if not grammar and not voice.parser and self._learnt["call"]:
            return dataclasses.replace(voice, without_calls=Misfit(_NO_CALL))
        # What its own grammar makes the model write, a parser must read.
        return dataclasses.replace(voice, syntax=grammar, grammar=grammar)

    def _syntaxes(self, grammar: Syntax | None) -> Iterator[Syntax]:
        """The table has the white space that models write, where a grammar allows any."""
        if grammar:
            for each in SYNTAXES.values():
                is_alike = _bare(each.written(ONE)) == _bare(grammar.written(ONE))
                if is_alike and each.call.startswith(grammar.call.partition("$arguments")[0]):
                    yield dataclasses.replace(
                        each, after_words=grammar.after_words & each.after_words
                    )
            yield grammar
            return
        known = set(self._learnt["call"].get("markers", ()))

        def unlikeliness(syntax: Syntax) -> tuple[bool, int]:
            markers = set(markers_in(*texts_of(syntax)))
            return bool(known) and not markers <= known, -len(markers & known)

        yield from sorted(SYNTAXES.values(), key=unlikeliness)

    def _reads(self, voice: Voice, speech: Speech, pace: Sequence[int] = ()) -> bool:
        trial = Send(voice.request(speech, pace=pace), "control")
        found = self._attempt.glance(Scenario([trial]))
        if found.status == "failed" and found.answer and found.answer.harmful:
            self.harm.append(found)
            return False
        answer: Answer | None = found.answers.get(trial)
        if found.status == "unsupported" or answer is None:
            raise _Refused(found.slim())
        return _is_clean(answer, choices_of(answer)[0], speech)


def _is_clean(answer: Answer, choice: Choice, speech: Speech) -> bool:
    """White space apart, which is for the checks to judge."""
    got = calls_of(answer, choice), content_of(choice), (choice.reasoning or "").strip()
    wanted = list(speech.calls), speech.words, speech.thought
    return _bare(str(got).replace("\\n", "")) == _bare(str(wanted))


def _bare(text: str) -> str:
    return "".join(text.split())
