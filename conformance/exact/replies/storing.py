"""REP-13: stored responses."""

from __future__ import annotations

from typing import Any

from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send

from ...cases import parts, reply_pairs, stored
from ...cases.bodies import WHOLE_BODIES, turns
from ...cases.parts import FILLER
from ...cases.subject import Subject
from .common import SAID, SCRIPTED, after, suite

STORING: dict[str, Any] = {"configs": {"": stored.EXTRAS}, "oracle": "request"}


def after_a_stored_one(*sends: Send) -> Scenario:
    """A server that cannot give a response back keeps none, whatever fields it takes."""
    first = stored.respond()
    return after(first, stored.fetch(first), *sends)


@suite.check("REP-13.fetched", needs=WHOLE_BODIES, **STORING)
def a_stored_response_comes_back(engine: Subject) -> Scenario:
    first, other = stored.respond(instructions="b", metadata={"a": "b"}), stored.respond(input="c")
    later = stored.respond(previous_response_id=stored.id_of(first))
    return after(first, other, later, stored.fetch(first, stored.is_kept_as(first)))


@suite.check("REP-13.not-stored", needs=WHOLE_BODIES, **STORING)
def a_response_that_is_not_to_be_stored_is_gone(engine: Subject) -> Scenario:
    kept, private = stored.respond(), stored.respond(store=False)
    fetches = stored.fetch(kept, role="ordinary"), stored.fetch(private, role="invalid")
    return after(kept, private, *fetches)


@suite.check("REP-13.background", needs=SCRIPTED, **STORING)
def a_response_in_the_background_ends_alike(engine: Subject) -> Scenario:
    behind = stored.respond(background=True)
    # Each takes as long as the one in the background, which has ended after these.
    front, *more = (stored.respond(user=each) for each in "abc")
    return after(behind, front, *more, stored.fetch(behind, stored.has_ended_as(front)))


@suite.check("REP-13.background.streamed", needs=SCRIPTED, **STORING)
def a_stream_from_the_background_ends_alike(engine: Subject) -> Scenario:
    front = stored.respond(says=SAID)
    rule = reply_pairs.has_the_choices_of("it gets in the foreground", front)
    about = "a stream from the background"
    behind = stored.respond(rule, says=SAID, about=about, background=True, stream=True)
    return after_a_stored_one(front, behind)


EARLIER: dict[str, Any] = {
    "input": lambda word: {"input": word},
    "turns": lambda word: {
        "input": [*turns("user"), *turns("assistant", content=word), *turns("user")]
    },
    "system": lambda word: {"input": [*turns("system", content=word), *turns("user")]},
    "output": lambda word: {"says": f"<think>a</think>{word}", "max_output_tokens": 64},
    "call": lambda word: {
        "says": stored.calling(word),
        "tools": stored.TOOLS,
        "max_output_tokens": 128,
    },
}
"""By the part of the earlier response that holds a word, the fields of its request."""


@suite.check("REP-13.previous", cases={it: it for it in EARLIER}, needs=SCRIPTED, **STORING)
def all_of_the_previous_response_reaches_the_model(engine: Subject, part: str) -> Scenario:
    def chain(word: str, *rules: Formula) -> list[Send]:
        first = stored.respond(**{"says": SAID, **EARLIER[part](word)})
        own: dict[str, Any] = {}
        if part == "call":
            own = {"input": stored.result_for(first), "tools": stored.TOOLS}
        about = f"the {part} of a previous response"
        previous = stored.id_of(first)
        return [first, stored.respond(*rules, about=about, previous_response_id=previous, **own)]

    shorter = chain("b")
    longer = chain("b" + FILLER, parts.reaches_the_model(shorter[-1], True))
    return after_a_stored_one(*shorter, *longer)


@suite.check("REP-13.chain", needs=SCRIPTED, **STORING)
def a_chain_is_the_conversation_so_far(engine: Subject) -> Scenario:
    """The first has instructions, and another conversation branches off before the last."""
    says = "<think></think>b"
    first = stored.respond(input="a", instructions="c d e", says=says)
    second = stored.respond(input="a", says=says, previous_response_id=stored.id_of(first))
    branch = stored.respond(input="f g", previous_response_id=stored.id_of(second))
    whole = stored.respond(
        input=[*(turns("user") + turns("assistant", content="b")) * 2, *turns("user")]
    )
    rule = reply_pairs.has_the_prompt_count_of("the whole conversation has", 0, whole)
    last = stored.respond(rule, input="a", previous_response_id=stored.id_of(second))
    return after_a_stored_one(first, second, branch, whole, last)
