"""The `offsets` guard: the offset from which routing rows are returned is held to the prompt."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from hypothesis import strategies as st

from pytest_vllm_guards.checks.scenario import (
    Answer,
    Formula,
    Scenario,
    Send,
    expect,
    formula,
    rule,
)
from pytest_vllm_guards.checks.search import Search
from pytest_vllm_guards.contract import Capability, Config, Request, Unsupported

from ..cases.subject import Subject
from ..cases.suite import Suite

suite = Suite("offsets")

OFFSET = "routed_experts_prompt_start"
KNOWN = [Capability.OFFSETS]
ROUTING = {"": Config(routing=True)}

# A prompt's size, and offsets in it. A negative one counts from the end: -1 is the prompt's length.
Inside = tuple[int, Sequence[int]]
INSIDE: dict[str, Inside] = {
    "zero": (3, [0]),
    "last-token": (3, [-2]),
    "length": (3, [-1]),
    "one-token": (1, [0, -1]),
    "every": (40, [*range(40), -2, -1]),
    "whole-blocks": (32, [15, 16, 17, -2, -1]),
    "long": (200, [63, 64, 65, 127, 128, -2, -1]),
}
# So many times the prompt's length, plus so much.
Outside = tuple[int, int]
OUTSIDE: dict[str, Outside] = {
    "minus-1": (0, -1),
    "minus-length": (-1, 0),
    "length+1": (1, 1),
    "twice-length": (2, 1),
    "2e31": (0, 2**31),
    "2e63": (0, 2**63),
    "2e127": (0, 2**127),
    "minus-2e127": (0, -(2**127)),
    # Each of these is legal once it is cut to that many bits.
    "wraps-16": (0, 2**16 + 1),
    "wraps-32": (0, 2**32 + 1),
    "wraps-minus-32": (0, 1 - 2**32),
    "wraps-64": (0, 2**64 + 1),
}

# With most tokenizers the first has fewer tokens than characters, and the second has more.
SHORTENED, LENGTHENED = "AB AC AD hello", "\u16a0\u16a2\u16a6"
TRUNCATED = {"truncate_prompt_tokens": 4}
Form = Callable[[Subject], Request]
FORMS: dict[str, Form] = {
    "tokens": lambda engine: Request(engine.tokens(17)),
    "long-tokens": lambda engine: Request(engine.tokens(150)),
    "text": lambda _: Request(SHORTENED),
    "rare-text": lambda _: Request(LENGTHENED),
    "chat": lambda _: Request(SHORTENED, form="chat"),
    "stream": lambda _: Request(SHORTENED, stream=True),
    "chat-stream": lambda _: Request(SHORTENED, form="chat", stream=True),
    "embeddings": lambda engine: Request(engine.tokens(5), form="embeddings"),
    "truncated-tokens": lambda engine: Request(engine.tokens(9), TRUNCATED),
    "truncated-text": lambda _: Request(SHORTENED, TRUNCATED),
}


def forms(engine: Subject) -> dict[str, Form]:
    """Only a server has streams to miss."""
    streams = engine.can(Capability.STREAMING)
    return {name: form for name, form in FORMS.items() if streams or "stream" not in name}


def routing_if_any(engine: Subject, **settings: Any) -> dict[str, Config]:
    return {"": Config(routing=engine.can(Capability.ROUTING), **settings)}


def every_form(engine: Subject) -> dict[str, Config]:
    return routing_if_any(engine, embeddings=engine.can(Capability.EMBEDDINGS))


@suite.check("OFF-1", cases={"routing-off": (5, [*range(5), -2, -1])}, needs=KNOWN)
@suite.check("OFF-1", cases=INSIDE, configs=routing_if_any, needs=KNOWN)
def offsets_inside_the_prompt_are_accepted(engine: Subject, case: Inside) -> Scenario:
    return accepted(Request(engine.prompt(case[0])), case[1])


@suite.check("OFF-2", cases=OUTSIDE, configs=routing_if_any, needs=KNOWN)
@suite.check(
    "OFF-6",
    cases={name: OUTSIDE[name] for name in ("minus-1", "length+1", "2e127")},
    configs=lambda engine: routing_if_any(engine, optimize=True),
    needs=KNOWN,
)
def an_offset_outside_the_prompt_is_rejected(engine: Subject, offset: Outside) -> Scenario:
    return rejected(engine, Request(engine.prompt(3)), offset)


@suite.check("OFF-3", cases=OUTSIDE, needs=KNOWN)
def it_is_rejected_without_routing_too(engine: Subject, offset: Outside) -> Scenario:
    if engine.can(Capability.ROUTING) and not engine.described.configurable:
        raise Unsupported("the server was started with routed-expert output on")
    return rejected(engine, Request(engine.prompt(3)), offset)


@suite.check("OFF-2.in-the-output", configs=routing_if_any, needs=KNOWN)
def the_output_does_not_widen_the_range(engine: Subject) -> Scenario:
    request = Request(engine.prompt(3), {"max_tokens": 8, "temperature": 1.0})
    return rejected(engine, request, OUTSIDE["length+1"])


@suite.check("OFF-4", cases=INSIDE, configs=ROUTING, needs=KNOWN)
def rows_start_at_the_offset(engine: Subject, case: Inside) -> Scenario:
    size, places = case
    steps = []
    # With one output token there are only the prompt's rows, so the last slice is wholly empty.
    for count in (1, 3):
        request = Request(engine.prompt(size, variant=count), {"max_tokens": count})
        whole = all_rows(request)
        steps += [whole, *(sliced(request, inside(whole, each), whole) for each in places)]
    return Scenario(steps)


@suite.check("OFF-4.first-sight", configs=ROUTING, needs=[*KNOWN, Capability.TOKENS])
@suite.check(
    "OFF-4.sync",
    configs={"": Config(routing=True, async_scheduling=False)},
    needs=[*KNOWN, Capability.TOKENS],
)
def rows_start_at_the_offset_with_nothing_cached(engine: Subject) -> Scenario:
    steps = []
    for variant, offset in enumerate((1, 64, 70, 99, 100), start=10):
        request = Request(engine.prompt(100, variant))
        whole = all_rows(request)
        steps += [sliced(request, offset, whole), whole]
    return Scenario(steps)


@suite.check("OFF-4.batch", configs=ROUTING, needs=KNOWN)
def each_request_of_a_batch_has_its_own_offset(engine: Subject) -> Scenario:
    requests = [Request(engine.prompt(4 + n, variant=n), {"max_tokens": 4}) for n in range(3)]
    wholes = list(map(all_rows, requests))
    offsets: list[int | Formula] = [1, inside(wholes[1], -1), 0]
    return Scenario([*wholes, tuple(map(sliced, requests, offsets, wholes))])


@suite.check("OFF-5.length", cases=forms, configs=every_form, needs=KNOWN)
def the_length_as_run_is_accepted(engine: Subject, form: Form) -> Scenario:
    request = form(engine)
    if request.stream or not engine.can(Capability.ROUTING):  # Streams need not carry rows.
        return accepted(request, [-1])
    whole = all_rows(request)
    return Scenario([whole, sliced(request, inside(whole, -1), whole)])


@suite.check("OFF-5.length+1", cases=forms, configs=every_form, needs=KNOWN)
def one_past_the_length_as_run_is_rejected(engine: Subject, form: Form) -> Scenario:
    return rejected(engine, form(engine), OUTSIDE["length+1"])


@suite.check("OFF-1.search", configs=routing_if_any, needs=KNOWN)
def search_inside_the_prompt(engine: Subject) -> Search:
    examples = st.tuples(requests(engine), st.integers(0, 200))
    return Search(examples, lambda each: accepted(each[0], [-1 - each[1]]))


@suite.check("OFF-2.search", configs=routing_if_any, needs=KNOWN)
def search_outside_the_prompt(engine: Subject) -> Search:
    offsets = (st.integers(-3, 3) | st.integers()).map(lambda n: (0, n) if n < 0 else (1, n + 1))
    return Search(st.tuples(requests(engine), offsets), lambda each: rejected(engine, *each))


def requests(engine: Subject) -> st.SearchStrategy[Request]:
    params = {"max_tokens": st.integers(1, 4), "temperature": st.sampled_from([0.0, 1.0])}
    return st.builds(Request, st.integers(1, 120).map(engine.prompt), st.fixed_dictionaries(params))


def accepted(request: Request, places: Sequence[int]) -> Scenario:
    plain = Send(at(request, None), "control")
    rules = [] if request.params.get("temperature") else [generates_like(plain)]
    cases = [Send(at(request, inside(plain, each)), "valid", rules) for each in places]
    return Scenario([plain, *cases])


def rejected(engine: Subject, request: Request, offset: Outside) -> Scenario:
    plain = Send(at(request, None), "control")
    legal = Send(at(request, inside(plain, -2)), "ordinary")
    case = at(request, outside(plain, *offset))
    if not offset[0] and offset[1] in engine.described.also_legal.get(OFFSET, ()):
        return Scenario([plain, legal, Send(case, "either")])
    return Scenario([plain, legal, Send(case, "invalid", [names_the_parameter(OFFSET)])])


def all_rows(request: Request) -> Send:
    """The rows from offset 0, of which every other answer is a slice."""
    return Send(at(request, 0), "control", [has_every_row()])


def sliced(request: Request, offset: int | Formula, whole: Send) -> Send:
    return Send(at(request, offset), "valid", [generates_like(whole), rows_from(offset, whole)])


def at(request: Request, offset: int | Formula | None) -> Request:
    params = {"max_tokens": 1, "temperature": 0, **request.params}
    return dataclasses.replace(
        request, params=params | ({} if offset is None else {OFFSET: offset})
    )


@formula
def inside(served: Answer, place: int) -> int:
    length = length_of(served)
    return place % (length + 1) if place < 0 else min(place, length)


@formula
def outside(served: Answer, times: int, plus: int) -> int:
    return times * length_of(served) + plus


def length_of(served: Answer) -> int:
    """The prompt's length as the engine ran it."""
    assert isinstance(served.request, Request)
    if served.reply.prompt_length is not None:
        return served.reply.prompt_length
    if isinstance(served.request.prompt, str):
        raise Unsupported("the target does not say how many tokens a text prompt has")
    return int(served.request.params.get("truncate_prompt_tokens", len(served.request.prompt)))


@rule
def generates_like(answer: Answer, control: Answer) -> None:
    expect(answer.has_output or not control.has_output, "output, as with no offset", "none")


@rule
def names_the_parameter(answer: Answer, name: str) -> None:
    expected = f"rejected, naming {name}, before the engine core"
    named = answer.parameter == name or name in answer.message
    expect(named, expected, f"without the parameter's name: {answer.message}")
    expect(not answer.reached_core, expected, f"by the core itself: {answer.message}")


@rule
def has_every_row(answer: Answer) -> None:
    assert isinstance(answer.request, Request)
    count = length_of(answer) + (answer.length or answer.request.params["max_tokens"]) - 1
    rows = answer.reply.routing
    got = "no routing at all" if rows is None else f"{len(rows)} rows"
    expect(len(rows or ()) == count, f"{count} routing rows", got)


@rule
def rows_from(answer: Answer, offset: int, whole: Answer) -> None:
    every, rows = list(whole.reply.routing or ()), answer.reply.routing
    wanted = every[offset:]
    expected = f"the {len(wanted)} rows from position {offset} on" if wanted else "an empty slice"
    got = "no routing at all" if rows is None else f"{len(rows)} rows"
    if rows and rows[0] in every:
        got += f", the first like that of position {every.index(rows[0])}"
    expect(rows == wanted, expected, got)
