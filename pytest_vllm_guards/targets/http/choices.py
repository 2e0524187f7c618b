"""Puts the choices of a reply together, from one chunk or from the many of a stream."""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Mapping
from typing import Any

from ...contract import Choice, InternalError, Reply, Scored
from ...support.abridging import LIMIT, shortened
from .client import Arrival

# Anthropic's API leaves these out of `input_tokens`.
_COUNTED_APART = ("cache_read_input_tokens", "cache_creation_input_tokens")


@dataclasses.dataclass
class _Pieces:
    """Of one choice."""

    texts: list[str] = dataclasses.field(default_factory=list)
    reasonings: list[str] = dataclasses.field(default_factory=list)
    scored: list[Scored] = dataclasses.field(default_factory=list)
    calls: dict[int, tuple[str, str]] = dataclasses.field(default_factory=dict)
    token_ids: list[int] | None = None
    routing: list[Any] | None = None
    finish_reason: str | None = None

    def add(self, choice: Any) -> bool:
        """Whether it holds any output."""
        if (end := choice.get("finish_reason")) in ("error", "abort"):
            raise InternalError(f"the server ended the request with {end!r}")
        self.finish_reason = str(end) if end else self.finish_reason
        message = choice.get("message") or choice.get("delta") or {}
        # Some servers give it under both names.
        reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
        text = "".join(filter(None, [choice.get("text"), reasoning, message.get("content")]))
        self.texts.append(text)
        self.reasonings.append(reasoning)
        self.scored += _scored(choice.get("logprobs") or {})
        if choice.get("token_ids") is not None:
            self.token_ids = self.token_ids or []
            self.token_ids += map(int, choice["token_ids"])
        if choice.get("routed_experts") is not None:
            self.routing = [*(self.routing or ()), *choice["routed_experts"]]
        for place, call in enumerate(message.get("tool_calls") or ()):
            # A stream gives each call in pieces, which share an index.
            self._add_call(call.get("index", place) if "delta" in choice else place, call)
        return bool(text or choice.get("token_ids") or message.get("tool_calls"))

    def choice(self, index: int) -> Choice:
        return Choice(
            index=index,
            text=shortened(*self.texts),
            token_ids=self.token_ids,
            finish_reason=self.finish_reason,
            reasoning="".join(self.reasonings) or None,
            calls=list(self.calls.values()),
            logprobs=list(map(_count_of, self.scored)),
        )

    def _add_call(self, index: int, call: Any) -> None:
        (name, arguments), piece = self.calls.get(index, ("", "")), call.get("function") or {}
        more = piece.get("arguments") or ""
        more = more if isinstance(more, str) else json.dumps(more)
        self.calls[index] = name + (piece.get("name") or ""), arguments + more


class Output:
    """It keeps no chunk, because a stream may have very many."""

    def __init__(self) -> None:
        self.arrivals: list[Arrival] = []
        """Of the events that held output."""
        self._choices: dict[int, _Pieces] = {}
        self._usage: dict[str, Any] = {}
        self._prompt: list[Scored] = []

    @property
    def has_ended(self) -> bool:
        return any(each.finish_reason for each in self._choices.values())

    def add(self, chunk: Any, arrival: Arrival | None = None) -> None:
        for name, value in (chunk.get("usage") or {}).items():
            self._usage[name] = value or self._usage.get(name, value)  # A later 0 takes none back.
        entries = chunk.get("prompt_logprobs")
        for choice in chunk.get("choices") or ():
            index = int(choice.get("index") or 0)
            if self._choices.setdefault(index, _Pieces()).add(choice) and arrival:
                self.arrivals.append(arrival)
            if index == 0:
                entries = choice.get("prompt_logprobs") or entries
        if entries:
            self._prompt = [Scored(None, None, _ranked(each)) for each in entries]

    def reply(self, *, echo: bool) -> Reply:
        choices = [pieces.choice(index) for index, pieces in sorted(self._choices.items())]
        pieces = self._choices.get(0, _Pieces())
        first, usage = pieces.choice(0), self._usage
        # The usage counts the tokens of all choices together.
        length = _count(usage, "completion_tokens", "output_tokens") if len(choices) == 1 else None
        if length is None and first.token_ids is not None:
            length = len(first.token_ids)
        echoed = first.logprobs[: -length or None] if echo and length is not None else []
        return dataclasses.replace(
            with_usage(usage),
            choices=choices,
            completions=len(choices),
            text=first.text,
            token_ids=first.token_ids,
            finish_reason=first.finish_reason,
            reasoning=first.reasoning,
            calls=first.calls,
            logprobs=first.logprobs[len(echoed) :],
            prompt_logprobs=list(map(_count_of, self._prompt)) or echoed,
            scored=[it.scored for _, it in sorted(self._choices.items())],
            prompt_scored=self._prompt or None,
            output_length=length,
            routing=pieces.routing,
            span=self._span(),
            abridged=["text"] if sum(map(len, pieces.texts)) > LIMIT else [],
        )

    def _span(self) -> tuple[float, float] | None:
        """The middle half of the output: a time when its start had surely come, and its end not.

        A server that takes requests in turn may still be writing one's end when it begins the next.
        """
        quarter = len(self.arrivals) // 4
        middle = self.arrivals[quarter : len(self.arrivals) - quarter]
        if middle and middle[0].latest < middle[-1].earliest:
            return middle[0].latest, middle[-1].earliest
        return None


def with_usage(usage: Mapping[str, Any]) -> Reply:
    """A reply that holds only what the usage says of the prompt, in any route's words."""
    prompt = _count(usage, "prompt_tokens", "input_tokens")
    if prompt is not None and "prompt_tokens" not in usage:
        prompt += sum(_count(usage, each) or 0 for each in _COUNTED_APART)
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    cached = _count({**usage, **details}, "cached_tokens", "cache_read_input_tokens")
    return Reply(usage=usage or None, prompt_length=prompt, cached_tokens=cached)


def _count(usage: Mapping[str, Any], *names: str) -> int | None:
    return next((int(usage[each]) for each in names if usage.get(each) is not None), None)


def _scored(logprobs: Any) -> list[Scored]:
    """Chat, llama.cpp and token routes give an entry for each token. Completions give columns."""
    if entries := logprobs.get("content"):
        rows = [(_token(it), it.get("logprob"), it.get("top_logprobs")) for it in entries]
    else:
        columns = (logprobs.get(each) or () for each in ("token_logprobs", "top_logprobs"))
        tokens = itertools.chain(logprobs.get("tokens") or (), itertools.repeat(None))
        rows = [(next(tokens), own, top) for own, top in itertools.zip_longest(*columns)]
    return [Scored(_named(token), _number(own), _ranked(top)) for token, own, top in rows]


def _ranked(top: Any) -> list[tuple[int | str | None, float | None]]:
    if isinstance(top, list):
        pairs = [(_token(each), each.get("logprob")) for each in top]
    else:  # Those of vLLM's `prompt_logprobs` are entries by ID.
        pairs = [
            (int(token), each.get("logprob")) if isinstance(each, dict) else (token, each)
            for token, each in (top or {}).items()
        ]
    return [(_named(token), _number(logprob)) for token, logprob in pairs]


def _token(entry: Any) -> Any:
    return entry.get("id", entry.get("token_id", entry.get("token")))


def _named(token: Any) -> int | str | None:
    return token if token is None or type(token) is int else str(token)


def _number(logprob: Any) -> float | None:
    return None if logprob is None else float(logprob)


def _count_of(token: Scored) -> int:
    return len(token.top) or int(token.logprob is not None)
