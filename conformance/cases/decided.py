"""Questions for `/v1/decisions`, and their answers as worked out from the model's logits."""

from __future__ import annotations

import json
import math
import string
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, expect, rule

from .agreement import document_of

Question = Mapping[str, Any]
OTHER = "z"
"""A likely token that is no label."""
_LEEWAY = 0.002
_CAPITALS = list(string.ascii_uppercase)
_SPACED = [f" {each}" for each in _CAPITALS]
_BY_KIND = {"predicate": ["yes", "no"], "choice": _CAPITALS, "score": list(string.digits)}
_OF_EVERY_KIND = {"decisions.knowline": _SPACED, "decisions.slots": _CAPITALS}
"""These models were trained with one row of labels for all kinds of question."""


def predicate(**more: Any) -> Question:
    return {"type": "predicate", "instructions": "is it so", **more}


def choice(*values: str | bool, **more: Any) -> Question:
    choices = [{"value": each} for each in values]
    return {"type": "choice", "instructions": "which", "choices": choices, **more}


def score(count: int, **more: Any) -> Question:
    levels = [{"label": each} for each in string.ascii_lowercase[:count]]
    return {"type": "score", "instructions": "how much", "levels": levels, **more}


def labels(family: str, question: Question) -> list[str]:
    """The tokens with which the model names each option."""
    count = len(question.get("choices") or question.get("levels") or (True, False))
    return _OF_EVERY_KIND.get(family, _BY_KIND[question["type"]])[:count]


def logits_for(family: str, questions: Sequence[Question]) -> dict[str, float]:
    """No two are equal, and they rise and fall. Beside them, a logit of 0 counts for nothing."""
    tokens = dict.fromkeys([OTHER, *(it for each in questions for it in labels(family, each))])
    return {token: 30 + (place * 13 % 41) / 16 for place, token in enumerate(tokens, 2)}


def right_answer(family: str, question: Question, logits: Mapping[str, float]) -> dict[str, Any]:
    weights = [math.exp(logits[each]) for each in labels(family, question)]
    shares = [each / sum(weights) for each in weights]
    head = {"type": question["type"], "name": question.get("name")}
    if question["type"] == "predicate":
        return {**head, "probability": shares[0]}
    head["confidence"] = max(weights) / sum(map(math.exp, logits.values()))
    if question["type"] == "choice":
        options = [{"value": each["value"]} for each in question["choices"]]
        head["choice"] = options[shares.index(max(shares))]["value"]
    else:
        options = [{"value": n, "label": it["label"]} for n, it in enumerate(question["levels"])]
        head["score"] = sum(level * share for level, share in enumerate(shares))
    shown = [{**it, "probability": share} for it, share in zip(options, shares, strict=True)]
    return {**head, "probabilities": shown}


def for_systemone(question: Question) -> dict[str, Any]:
    """vLLM's own route takes the same questions in other words."""
    criteria: Any = [each["label"] for each in question.get("levels", ())] or None
    if "choices" in question:
        criteria = {json.dumps(each["value"]): None for each in question["choices"]}
    kind = question["type"].replace("predicate", "noul")
    return {"type": kind, "instructions": question["instructions"], "criteria": criteria}


def from_systemone(right: Mapping[str, Any]) -> dict[str, Any]:
    """The same answer in its words. There each model has its own measure of confidence."""
    if right["type"] == "predicate":
        return {"type": "noul", "noul": right["probability"]}
    shown = right["probabilities"]
    shares = {json.dumps(each["value"]): each["probability"] for each in shown}
    if right["type"] == "choice":
        return {"type": "choice", "choice": json.dumps(right["choice"]), "probabilities": shares}
    legend = {str(each["value"]): each["label"] for each in shown}
    return {"type": "score", "score": right["score"], "probabilities": shares, "legend": legend}


def _fits(got: Any, wanted: Any) -> bool:
    """A reply may have more fields. A choice of true is not one of "true", nor of 1."""
    if isinstance(wanted, dict):
        return isinstance(got, dict) and all(_fits(got.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list):
        return isinstance(got, list) and len(got) == len(wanted) and all(map(_fits, got, wanted))
    if isinstance(wanted, float):
        return type(got) in (int, float) and abs(got - wanted) <= _LEEWAY
    return type(got) is type(wanted) and got == wanted


@rule
def has_the_answers(answer: Answer, wanted: Sequence[Mapping[str, Any]]) -> None:
    answers = document_of(answer)["answers"]
    if isinstance(answers, dict):  # The check has numbered its questions.
        answers = [answers[name] for name in sorted(answers)]
    expected = f"an answer to each of its {len(wanted)} questions"
    expect(len(answers) == len(wanted), expected, f"{len(answers)} answers")
    for place, (got, right) in enumerate(zip(answers, wanted, strict=True)):
        for name, value in right.items():
            told = f"{json.dumps(got.get(name)):.200}, and not {json.dumps(value):.200}"
            holds = _fits(got.get(name), value)
            expect(holds, "the answers that the logits give", f"answers[{place}].{name} is {told}")
