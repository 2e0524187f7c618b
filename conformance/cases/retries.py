"""A request is refused, and its client mends it and sends it again. That one must be served.

What the two share is new to the engine at each play. An engine that had served it before would
have it in its caches, and the refusal could leave nothing half done there.
"""

from __future__ import annotations

import base64
import io
import json
import math
import random
import string
import struct
import wave
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_vllm_guards.checks.scenario import (
    Answer,
    Formula,
    Scenario,
    Send,
    Words,
    answer_to,
    formula,
    rule,
)
from pytest_vllm_guards.contract import Request, Unsupported
from pytest_vllm_guards.contract.routes import POOLING

from .bodies import controls, has_result, has_tokens
from .entries import Changes, Costly, Entry
from .prompts import slow
from .subject import Subject
from .suite import Row, Rows, dotted

# In a request, each of these stands for something new. `FILLER` is text that fills the context.
NEW_WORD, NEW_TEXT, NEW_IMAGE, NEW_SOUND, FILLER = "$WORD", "$TEXT", "$IMAGE", "$SOUND", "$FILLER"
_FILLING = " q z x j"


def _too_long(engine: Subject, request: Request) -> Request:
    length = engine.context + 1
    prompt = engine.text(length) if engine.prefers_text else engine.tokens(length)
    return slow(engine, request, prompt=prompt)


def _with_a_bad_value(engine: Subject, request: Request) -> Request:
    return replace(request, params={**request.params, "temperature": -1})


Mistake = Callable[[Subject, Request], Request]
MISTAKES: dict[str, Mistake] = {"too-long": _too_long, "bad-value": _with_a_bad_value}
"""For a request that is no whole body."""


@dataclass(frozen=True)
class Retry(Row):
    entry: Entry
    thing: str
    """What the two requests share."""
    shared: Changes
    mistake: Changes
    evidence: Sequence[Formula] = ()
    """That the engine read what they share, if the entry's controls do not show it."""


def retries(
    entry: Entry,
    thing: str,
    shared: Changes,
    text: str = "",
    more: Mapping[str, Changes] | None = None,
) -> Rows[Retry]:
    """One for each mistake. An engine finds them at different stages of its work on a request.

    `text` is the place of the request's text, if not the route's usual one. `more` has mistakes.
    """
    place = text or entry.shape.texts[0]

    def too_long(engine: Subject) -> str:
        return f"{shared.get(place, 'a')} {engine.text(engine.context + 1)}"

    mistakes: dict[str, Changes] = {"too-long": {place: Costly(too_long)}}
    if entry.task == "media":  # The text fits, and only the medium's tokens make it too long.
        mistakes["just-too-long"] = {place: Costly(f"a{FILLER}")}
    if entry.route in POOLING:
        mistakes["bad-value"] = {"truncate_prompt_tokens": -2}
    else:
        mistakes["bad-value"] = {"temperature": -1}
    if entry.route in ("completions", "chat"):
        mistakes["bad-id"] = {"logit_bias": {str(2**31 - 1): 1}}
        # A server may have begun its stream when it finds this one.
        mistakes["bad-id+stream"] = {**mistakes["bad-id"], "stream": True}
    for label, mistake in {**mistakes, **(more or {})}.items():
        name = dotted(entry.route, "retry", thing, label)
        yield name, Retry(entry, thing, shared, mistake, expectation="valid", config=entry.config)


def after_a_refusal(engine: Subject, case: Retry) -> Scenario:
    entry = case.entry
    mended = entry.request(engine, case.shared)
    mistaken = entry.request(engine, {**case.shared, **case.mistake})
    before = controls(engine, entry, (), has_result())
    measures = []
    if FILLER in json.dumps(mistaken.params):
        plain, place = Entry(entry.route), entry.shape.texts[0]
        texts = ("a", f"a{_FILLING}")
        measures = [Send(plain.request(engine, {place: each}), "control") for each in texts]
    *steps, last = retried(case.thing, mistaken, mended, (), measures)
    last = replace(last, evidence=[*last.evidence, *case.evidence])
    return Scenario([*before, *measures, *steps, last])


def after_a_count(engine: Subject, entry: Entry, shared: Changes) -> Scenario:
    """A client has a conversation's tokens counted, which prepares it and runs nothing."""
    request = entry.request(engine, shared)
    control = Send(with_new_things(request), "ordinary")
    count = Request("", {"messages": request.params["messages"]}, "json", route="tokenize")
    first = Send(with_new_things(count, control), "control", evidence=[has_tokens()])
    about = {"counted": Words(f"a request with a new {entry.name} whose tokens were counted first")}
    second = Send(with_new_things(request, control), "valid", about=about)
    return Scenario([*controls(engine, entry, (), has_result()), control, first, second])


def retried(
    thing: str,
    mistaken: Request,
    mended: Request,
    rules: Sequence[Formula] = (),
    measures: Sequence[Send] = (),
) -> list[Send]:
    """A control like the mended request, and then the two. `measures` are for `renewed`."""
    control = Send(with_new_things(mended), "ordinary")
    about = {f"{thing}-refused": Words(f"a mistake in a request with a new {thing}")}
    first = Send(with_new_things(mistaken, control, *measures), "either", about=about)
    about = {f"{thing}-retried": Words(f"a valid request with the {thing} of a refused one")}
    evidence = [follows_a_refusal(answer_to(first))]
    second = Send(with_new_things(mended, control), "valid", rules, evidence, about=about)
    return [control, first, second]


def with_new_things(request: Request, *earlier: Send) -> Request:
    """Requests that name the same earlier one get the same things."""

    def made(value: Any) -> Any:
        text = json.dumps(value)
        is_marked = any(it in text for it in (NEW_WORD, NEW_TEXT, NEW_IMAGE, NEW_SOUND, FILLER))
        return renewed(text, *earlier) if is_marked else value

    params: Mapping[str, Any] = {name: made(value) for name, value in request.params.items()}
    return replace(request, params=params)


@formula
def renewed(text: str, control: Answer | None = None, *measures: Answer) -> Any:
    """This JSON with its new things. They follow from the control's, which are drawn at random."""
    seed = repr(control.request) if control else None
    letters = random.Random(seed).choices(string.ascii_lowercase, k=24)
    noise = random.Random(seed).randbytes(16_000)
    text = text.replace(NEW_WORD, "".join(letters[:10])).replace(NEW_TEXT, " ".join(letters))
    text = text.replace(NEW_IMAGE, base64.b64encode(_image(noise)).decode())
    text = text.replace(NEW_SOUND, base64.b64encode(_sound(noise)).decode())
    if control and FILLER in text:
        text = text.replace(FILLER, _filler(control, *measures))
    return json.loads(text)


def _filler(control: Answer, short: Answer, longer: Answer) -> str:
    """It takes the control just past the context. `longer` has one filling more than `short`."""
    used, less, more = (each.reply.prompt_length for each in (control, short, longer))
    context = control.engine.context_length
    if not (context and used and less and more and more > less):
        raise Unsupported("the context's length, or that of a prompt, is not known")
    return _FILLING * math.ceil((context + 1 - used) / (more - less))


def _image(noise: bytes) -> bytes:
    """A PNG of 64 by 64 pixels in 16 colours. A finding's script has no Pillow."""

    def chunk(content: bytes) -> bytes:
        size, checksum = len(content) - 4, zlib.crc32(content)
        return struct.pack(">I", size) + content + struct.pack(">I", checksum)

    rows = (b"\0" + noise[3 * (row // 4) :][:3] * 64 for row in range(64))
    header = b"IHDR" + struct.pack(">IIBBBBB", 64, 64, 8, 2, 0, 0, 0)
    parts = (header, b"IDAT" + zlib.compress(b"".join(rows)), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def _sound(noise: bytes) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as written:
        written.setparams((1, 2, 16_000, 0, "NONE", ""))
        written.writeframes(noise)
    return file.getvalue()


@rule
def follows_a_refusal(answer: Answer, earlier: Answer | None) -> None:
    if earlier is None or earlier.outcome != "rejected":
        raise Unsupported("the engine did not refuse the request before this one")
