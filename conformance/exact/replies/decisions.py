"""REP-15: the answers of `/v1/decisions`. They exist where the target has a model that decides."""

from __future__ import annotations

import dataclasses
import string
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send, Words
from pytest_vllm_guards.contract import Config, Request
from pytest_vllm_guards.contract.routes import ROUTES

from ...cases import agreement, decided, decoding, parts
from ...cases.decided import Question, choice, predicate, score
from ...cases.parts import FILLER
from ...cases.subject import Subject
from ...cases.suite import Row, Rows, dotted
from .common import after, suite


@dataclasses.dataclass(frozen=True, kw_only=True)
class Case(Row):
    family: str
    label: str
    on: str


def for_each_model(
    table: Collection[str], on: str = "decisions"
) -> Callable[[Subject], Rows[Case]]:
    def rows(engine: Subject) -> Rows[Case]:
        for family in (it for it in engine.described.families if it.startswith("decisions")):
            config = Config(task="chat", family=family)
            for label in table:
                yield dotted(family, label), Case(family=family, label=label, on=on, config=config)

    return rows


def decide(case: Case, body: Mapping[str, Any], *rules: Formula, **steering: Any) -> Send:
    """One with no rules is a control. If that is served, to refuse the others is a fault."""
    body = {**ROUTES[case.on].probe, **body}
    request = Request("", body, "json", route=case.on, **steering)
    words = Words(f"a decision ({case.label.replace('-', ' ')}) of a model for {case.family}")
    return Send(request, "valid" if rules else "control", rules, about={case.family: words})


QUESTIONS: dict[str, Sequence[Question]] = {
    "predicate": [predicate(name="p")],
    "choice": [choice("red", "green", "blue", name="c")],
    "typed-values": [choice("true", True, "false", False)],
    "many-choices": [choice(*string.ascii_lowercase)],
    "score": [score(4, name="s")],
    "many-levels": [score(10)],
    "several": [
        *(score(3, name="z"), choice("a", "b"), predicate(name="y")),
        *(choice("a", "b", "c", "d", "e", name="x"), score(6)),
    ],
}


def steered(engine: Subject, case: Case) -> tuple[dict[int, float], list[dict[str, Any]]]:
    """The model's logits, and the answers that follow from them."""
    questions = QUESTIONS[case.label]
    encode = decoding.loaded_tokenizer(engine.described.tokenizer).encode
    logits = decided.logits_for(case.family, questions)
    ids = {encode(text, add_special_tokens=False).ids[-1]: it for text, it in logits.items()}
    return ids, [decided.right_answer(case.family, each, logits) for each in questions]


@suite.check("REP-15", cases=for_each_model(QUESTIONS), oracle="script")
def the_answers_are_those_of_the_logits(engine: Subject, case: Case) -> Scenario:
    logits, right = steered(engine, case)
    rules = decided.has_the_answers(right), agreement.usage_adds_up()
    body = {"questions": QUESTIONS[case.label]}
    return after(decide(case, {}), decide(case, body, *rules, logits=logits))


@suite.check("REP-15.systemone", cases=for_each_model(["several"], "systemone"), oracle="script")
def so_are_those_of_vllms_own_route(engine: Subject, case: Case) -> Scenario:
    logits, right = steered(engine, case)
    rule = decided.has_the_answers(list(map(decided.from_systemone, right)))
    questions = enumerate(map(decided.for_systemone, QUESTIONS[case.label]))
    body = {"questions": {f"q{place}": each for place, each in questions}}
    return after(decide(case, {}), decide(case, body, rule, logits=logits))


def user(content: Any) -> dict[str, Any]:
    return {"role": "user", "content": content}


def asking(question: Question) -> dict[str, Any]:
    return {"questions": [question]}


PARTS: dict[str, Callable[[str], Mapping[str, Any]]] = {
    "input": lambda word: {"input": word},
    "first-message": lambda word: {"input": [user(word), user("a")]},
    "last-part": lambda word: {
        "input": [user([{"type": "input_text", "text": each} for each in ("a", word)])]
    },
    "instructions": lambda word: asking(predicate(instructions=word)),
    "value": lambda word: asking(choice("a", word)),
    "choice-description": lambda word: asking(
        choice(choices=[{"value": "a"}, {"value": "c", "description": word}])
    ),
    "label": lambda word: asking(score(0, levels=[{"label": "a"}, {"label": word}])),
    "level-description": lambda word: asking(
        score(0, levels=[{"label": "a"}, {"label": "c", "description": word}])
    ),
}
"""By the part that holds a word, the fields of the request."""
OF_SYSTEMONE: dict[str, Callable[[str], Mapping[str, Any]]] = {
    "state-value": lambda word: {"state": {"a": 1, "c": {"d": ["e", word]}}},
    "state-key": lambda word: {"state": {word: 1}},
    "state-turn": lambda word: {"state": [user([{"type": "text", "text": word}]), user("a")]},
    "true-means": lambda word: {"questions": {"q": {"type": "noul", "criteria": {"true": word}}}},
    "criterion": lambda word: {
        "questions": {"q": {"type": "choice", "criteria": {"a": None, "c": word}}}
    },
}


@suite.check("REP-15.part", cases=for_each_model(PARTS), oracle="request")
@suite.check(
    "REP-15.systemone.part", cases=for_each_model(OF_SYSTEMONE, "systemone"), oracle="request"
)
def all_of_a_decision_reaches_the_model(engine: Subject, case: Case) -> Scenario:
    shorter, longer = ((PARTS | OF_SYSTEMONE)[case.label](word) for word in ("b", "b" + FILLER))
    first = decide(case, shorter)
    return after(first, decide(case, longer, parts.reaches_the_model(first, False)))
