"""The `media` guard: any image, sound, tensor or lone placeholder is served or rejected.

All media are inline. No case holds an address for the engine to fetch.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.contract.routes import ROUTES

from ..cases.bodies import WHOLE_BODIES, on_its_route, turns
from ..cases.entries import MISSING, Changes, Costly, Entry, Variation
from ..cases.images import IMAGES, image
from ..cases.retries import NEW_IMAGE, NEW_SOUND, Retry, after_a_count, after_a_refusal, retries
from ..cases.shapes import reshaped
from ..cases.sounds import SOUNDS, sound
from ..cases.subject import Subject
from ..cases.suite import Rows, Suite
from ..cases.tensors import TENSORS, of_the_right_width, rows

suite = Suite("media")

PNG, PARTS = "data:image/png;base64,", "messages.0.content"
NO_MEDIUM = base64.b64encode(b"these are only words").decode()
NO_ADDRESS = "data:,a"
"""A text where a part expects none. Some servers take any text there for an address."""
_MOST_ROWS = 8192
Inline = Callable[[Subject], str]


def inline(make: Callable[[], bytes], prefix: str = "") -> Inline:
    return lambda _: prefix + base64.b64encode(make()).decode()


def saved(make: Callable[[Subject], bytes]) -> Inline:
    return lambda engine: base64.b64encode(make(engine)).decode()


def url_part(url: Any, kind: str = "image_url") -> dict[str, Any]:
    return {"type": kind, kind: {"url": url}}


def says(text: Any) -> dict[str, Any]:
    return {"type": "text", "text": text}


def with_part(name: str, part: Any) -> Entry:
    return Entry("chat", {PARTS: [part, says("a")]}, name, "media", {PARTS: [says("a")]}, 200)


def near_the_context(more: int) -> Changes:
    def made(engine: Subject) -> bytes:
        return rows(min(engine.context, _MOST_ROWS) + more)(engine)

    return {"prompt_embeds": Costly(saved(made))}


SQUARE = inline(image(), PNG)
PICTURE, TALL = url_part(SQUARE), url_part(inline(image(40, 90), PNG))
VOICE = {"type": "input_audio", "input_audio": {"data": inline(sound()), "format": "wav"}}
FEATURES = {"type": "image_embeds", "image_embeds": saved(rows())}
IMAGE, SOUND = with_part("image", PICTURE), with_part("sound", VOICE)
PROMPT = Entry(
    "completions",
    {"prompt": MISSING, "prompt_embeds": saved(rows())},
    "tensor",
    "media",
    less={"prompt_embeds": saved(rows(2))},
)

# Each entry, where its data stand, their tables, and how those are written.
MEDIA: list[tuple[Entry, str, Mapping[str, Mapping[str, Any]], Callable[[Any], Inline]]] = [
    (IMAGE, f"{PARTS}.0.image_url.url", IMAGES, lambda make: inline(make, PNG)),
    (SOUND, f"{PARTS}.0.input_audio.data", SOUNDS, inline),
    (with_part("tensor", FEATURES), f"{PARTS}.0.image_embeds", TENSORS, saved),
    (PROMPT, "prompt_embeds", TENSORS, saved),
]
URLS: dict[str, Any] = {
    "scheme-alone": "data:",
    "no-comma": "data:image/png;base64",
    "no-type": inline(image(), "data:;base64,"),
    "not-base64": f"{PNG}%%%",
    "bad-padding": f"{PNG}a",
    "not-ascii": f"{PNG}\u00e9",
    "plain": "data:image/png,a",
    "other-type": inline(image(), "data:text/plain;base64,"),
    "a-sound": inline(sound(), PNG),
}
# Those of LLaVA, Qwen, Gemma, Phi, Llama and Mistral.
PLACEHOLDERS = {
    "image": "<image>",
    "qwen": "<|vision_start|><|image_pad|><|vision_end|>",
    "qwen-start": "<|vision_start|>",
    "others": "<start_of_image><|image_1|><|image|>[IMG]<__media__>",
    "video-and-sound": "<video><|video_pad|><audio><|AUDIO|><|audio_pad|>",
}
ARRANGEMENTS: dict[str, Changes] = {
    "alone": {PARTS: [PICTURE]},
    "last": {PARTS: [says("a"), PICTURE]},
    "twins": {PARTS: [PICTURE, PICTURE]},
    "unlike": {PARTS: [PICTURE, says("a"), TALL]},
    "size-17": {PARTS: Costly([PICTURE] * 17)},
    "size-257": {PARTS: Costly([PICTURE] * 257)},
    "good-then-bad": {PARTS: [TALL, url_part(PNG + NO_MEDIUM)]},
    "with-a-sound": {PARTS: [PICTURE, VOICE]},
    "with-a-tensor": {PARTS: [PICTURE, FEATURES]},
    "as-a-video": {PARTS: [url_part(SQUARE, "video_url")]},
    "frames": {
        PARTS: [url_part(inline(image(format="JPEG"), "data:video/jpeg;base64,"), "video_url")]
    },
    "as-a-sound": {PARTS: [url_part(SQUARE, "audio_url")]},
    "one-uuid": {PARTS: [{**PICTURE, "uuid": "a"}, {**TALL, "uuid": "a"}]},
    "unknown-uuid": {PARTS: [{"type": "image_url", "image_url": None, "uuid": "b"}]},
    "past-the-context": {PARTS: Costly([PICTURE, says(lambda it: it.text(it.context))])},
    **{f"detail-{it}": {f"{PARTS}.0.image_url.detail": it} for it in ("low", "high", "unknown")},
    **{
        f"from-{role}": {"messages": [{"role": it, "content": [PICTURE]} for it in (role, "user")]}
        for role in ("system", "assistant", "tool")
    },
}
BESIDE: dict[str, Changes] = {
    "stream": {"stream": True},
    "n": {"n": 2, "temperature": 1},
    "echo": {"echo": True},
    "prompt_logprobs": {"prompt_logprobs": 1},
    "penalty": {"repetition_penalty": 1.5, "presence_penalty": 0.5},
    "truncated": {"truncate_prompt_tokens": 3},
    "truncated-inside": {"truncate_prompt_tokens": 18},
    "processor-options": {"mm_processor_kwargs": {"size": 0, "max_pixels": -1}},
    "processor-steps": {"mm_processor_kwargs": {"do_resize": False, "do_center_crop": False}},
}
PENALIZED = {**BESIDE["penalty"], "max_tokens": 16}  # Long enough for two prompts to meet.
PROMPTS: dict[str, Changes] = {
    "and-text": {"prompt": "a"},
    "and-empty-text": {"prompt": ""},
    "unlike": {"prompt_embeds": [saved(rows(9)), saved(rows(1))]},
    "good-then-bad": {"prompt_embeds": [saved(rows()), NO_MEDIUM]},
    "echo+logprobs": {"echo": True, "logprobs": 1},
    "unlike+penalty": {"prompt_embeds": [saved(rows(1)), saved(rows(33))], **PENALIZED},
    "and-text+penalty": {"prompt": "a", "prompt_embeds": saved(rows(33)), **PENALIZED},
    "context-1": near_the_context(-1),
    "context": near_the_context(0),
    "context+1": near_the_context(1),
}
_SOURCE = {"type": "base64", "media_type": "image/png", "data": inline(image())}
# For each other API, an image and a text as its parts.
OTHER_PARTS: dict[str, list[Any]] = {
    "responses": [
        {"type": "input_image", "image_url": SQUARE, "detail": "auto"},
        {"type": "input_text", "text": "a"},
    ],
    "messages": [{"type": "image", "source": _SOURCE}, says("a")],
}
WITH_A_NEW_IMAGE = {f"{PARTS}.0.image_url.url": PNG + NEW_IMAGE}
_NO_SCHEMA = {"name": "a", "schema": {"type": "nonsense"}}
MISTAKES_BESIDE_AN_IMAGE: dict[str, Changes] = {
    "bad-second": {f"{PARTS}.1": url_part(PNG + NO_MEDIUM)},
    "bad-schema": {"response_format": {"type": "json_schema", "json_schema": _NO_SCHEMA}},
}
# Real servers differ on the other formats, and on how many images a prompt may have.
EVERYDAY_IMAGES = ("337x337", "200x500", "500x200", "L", "P", "RGBA", "jpeg")


def with_an_image(route: str) -> Entry:
    key = ROUTES[route].conversation
    legal = {key: turns("user", content=OTHER_PARTS[route])}
    return Entry(route, legal, "image", "media", {f"{key}.0.content.0": MISSING})


def ordinary_media(engine: Subject) -> Rows[Variation]:
    for entry in (*(each[0] for each in MEDIA), *map(with_an_image, OTHER_PARTS)):
        yield from entry.each("file", {"ordinary": {}})


def no_media(engine: Subject) -> Rows[Variation]:
    for entry, place, *_ in MEDIA:
        words = PNG + NO_MEDIUM if entry is IMAGE else NO_MEDIUM
        yield from entry.each("file", {"words": words}, place)


def any_media(engine: Subject) -> Rows[Variation]:
    for entry, place, tables, written in MEDIA:
        for dimension, table in tables.items():
            cases = {label: written(make) for label, make in table.items()}
            yield from entry.each(dimension, cases, place, everyday=EVERYDAY_IMAGES)
        part = {f"{PARTS}.0": entry.legal[PARTS][0]} if PARTS in entry.legal else {place: ""}
        yield from reshaped(entry, part, NO_ADDRESS)
    yield from IMAGE.each("url", URLS, f"{PARTS}.0.image_url.url")
    yield from IMAGE.each("parts", ARRANGEMENTS, everyday=["alone", "last"])
    yield from IMAGE.each("beside", BESIDE, everyday=["stream"])
    yield from PROMPT.each("beside", {k: v for k, v in BESIDE.items() if "processor" not in k})
    yield from PROMPT.each("prompt", PROMPTS)
    formats = {each: each for each in ("mp3", "unknown")}
    yield from SOUND.each("format", formats, f"{PARTS}.0.input_audio.format")
    for route, (picture, _) in OTHER_PARTS.items():
        place = f"{ROUTES[route].conversation}.0.content.0"
        yield from reshaped(with_an_image(route), {place: picture}, NO_ADDRESS)
    yield from IMAGE.each("placeholder-alone", PLACEHOLDERS, PARTS)
    twice = {label: [PICTURE, says(text * 2)] for label, text in PLACEHOLDERS.items()}
    yield from IMAGE.each("placeholder-too-many", twice, PARTS)
    for label, text in PLACEHOLDERS.items():
        name, request = "placeholder-in-a-prompt", Entry("completions", {"prompt": text}).request
        yield IMAGE.row(f"{name}.{label}", request=request, about={name: text})


@suite.check("MED-1", cases=ordinary_media, needs=WHOLE_BODIES)
@suite.check("MED-2", cases=no_media, needs=WHOLE_BODIES)
@suite.check("MED-3", cases=any_media, needs=WHOLE_BODIES)
def a_medium_is_served_or_rejected_by_its_class(engine: Subject, case: Variation) -> Plan:
    if case.entry.name != "tensor":
        return on_its_route(engine, case)
    return of_the_right_width(engine, case.entry.request, lambda it: on_its_route(it, case))


def mended_media(engine: Subject) -> Rows[Retry]:
    text = f"{PARTS}.1.text"
    yield from retries(IMAGE, "image", WITH_A_NEW_IMAGE, text, MISTAKES_BESIDE_AN_IMAGE)
    yield from retries(SOUND, "sound", {f"{PARTS}.0.input_audio.data": NEW_SOUND}, text)
    # Servers turn a request for messages into a chat, and often prepare one for responses apart.
    shared = {"input.0.content.0.image_url": PNG + NEW_IMAGE}
    yield from retries(with_an_image("responses"), "image", shared, "input.0.content.1.text")


@suite.check("MED-3", cases=mended_media, needs=WHOLE_BODIES)
def a_refusal_does_not_spoil_its_medium(engine: Subject, case: Retry) -> Plan:
    return after_a_refusal(engine, case)


@suite.check("MED-3.chat.image.counted-first", configs={"": IMAGE.config}, needs=WHOLE_BODIES)
def a_count_does_not_spoil_its_image(engine: Subject) -> Plan:
    return after_a_count(engine, IMAGE, WITH_A_NEW_IMAGE)
