"""Rules for vectors and scores. A batch changes the rounding, and so each result a little."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.scenario import Answer, expect, rule
from pytest_vllm_guards.contract import Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from .agreement import parsed

_NOISE = 0.05  # Of a vector's length or the largest score. One step of bfloat16 is 0.004 to 0.008.
_APART = 2
"""Results differ if they are so many times the noise apart. Then none can pass for the other."""
_UNDERSTOOD = {
    *"model input texts text_1 text_2 query documents top_n dimensions encoding_format".split(),
    *"truncate_prompt_tokens return_documents user embed_dtype endianness".split(),
}

Result = Sequence[float]
"""A vector, or a score by itself."""


def _results(answer: Answer) -> list[Result]:
    """In the order of the inputs."""
    reply = answer.reply
    if reply.vectors is None and reply.scores is None:
        raise Unsupported("the target does not show the results")
    return [*(reply.vectors or ()), *([each] for each in reply.scores or ())]


def _noise(results: Sequence[Result]) -> float:
    """A small score may be a probability, which the rounding of its logit changes by far more."""
    sizes = [math.hypot(*each) for each in results]
    return _NOISE * (max(sizes) if results[0][1:] else max(1, *sizes))


def _distance(one: Result, other: Result) -> float:
    return math.dist(one, other) if len(one) == len(other) else math.inf


def _compare(answer: Answer, wanted: Sequence[Result], expected: str) -> None:
    """It shows nothing unless some of the wanted results differ."""
    results, noise = _results(answer), _noise(wanted) if wanted else 0
    expect(len(results) == len(wanted), expected, f"{len(results)} results for {len(wanted)}")
    for place, (result, own) in enumerate(zip(results, wanted, strict=True)):
        got = f"input {place} has {_brief(result)}, and not {_brief(own)}"
        expect(_distance(result, own) <= noise, expected, got)
    if not any(_distance(*pair) > _APART * noise for pair in itertools.combinations(wanted, 2)):
        raise Unsupported("the model gives all of these inputs nearly the same result")


def _brief(result: Result) -> str:
    head = ", ".join(f"{each:.4g}" for each in result[:3])
    return f"[{head}, ...] of {len(result)}" if result[3:] else head


@rule
def has_the_results_of(answer: Answer, why: str, *others: Answer) -> None:
    _compare(answer, [it for each in others for it in _results(each)], f"the results {why}")


@rule
def points_as(answer: Answer, other: Answer) -> None:
    """For vectors that were not normalised, and the same ones that were."""
    for result, unit in zip(_results(answer), _results(other), strict=False):
        length = math.hypot(*result)
        if abs(math.hypot(*unit) - 1) > _NOISE or not length:
            raise Unsupported("the model's vectors do not have the length 1")
        scaled, got = [each / length for each in result], f"{_brief(result)} for {_brief(unit)}"
        expect(_distance(scaled, unit) <= _NOISE, "its vector before it is normalised", got)
    lengths = [math.hypot(*each) for each in _results(answer)]
    holds = any(abs(each - 1) > 0.001 for each in lengths)
    if not (holds or answer.engine.cpu_only):
        raise Unsupported("the model may normalise its vectors itself")
    expect(holds, "its vector before it is normalised", "vectors of length 1")


@rule
def keeps_one_end(answer: Answer, heads: Answer, tails: Answer) -> None:
    """Servers differ on which end of a long input they keep."""
    results = _results(answer)
    ends = [_results(heads), _results(tails)]
    nearer = min(ends, key=lambda end: sum(map(_distance, results, end)))
    _compare(answer, nearer, "the results of its inputs' first tokens, or of their last")


@rule
def has_dimensions(answer: Answer, whole: Answer, count: int) -> None:
    """A model may project its vectors to fewer dimensions, so they need not be a part of them."""
    if len(_results(whole)[0]) <= count:
        raise Unsupported("the model's vectors are no longer than that")
    widths = sorted({len(each) for each in _results(answer)})
    expect(widths == [count], f"vectors of {count} dimensions", f"of {widths}")


@rule
def stays_normalised(answer: Answer, whole: Answer) -> None:
    def is_a_unit(vector: Result) -> bool:
        return abs(math.hypot(*vector) - 1) <= _NOISE

    if not all(map(is_a_unit, _results(whole))):
        raise Unsupported("the model's whole vectors do not have the length 1")
    lengths = [f"{math.hypot(*each):.3g}" for each in _results(answer)]
    expect(all(map(is_a_unit, _results(answer))), "vectors of length 1", ", ".join(lengths))


def _written(answer: Answer) -> list[dict[str, Any]]:
    results = parsed(answer.reply.body or "")
    if isinstance(results, dict):
        keys = ROUTES[as_request(answer.request).route].results
        results = next((results[each] for each in keys if each in results), None)
    if not isinstance(results, list) or not all(isinstance(each, dict) for each in results):
        raise Unsupported("the reply has no object for each result")
    return results


def _score(result: dict[str, Any]) -> float:
    return float(result.get("relevance_score", result.get("score")) or 0)


def _inputs(answer: Answer) -> list[Any]:
    request = as_request(answer.request)
    if unknown := sorted(request.params.keys() - _UNDERSTOOD):
        raise Unsupported(f"the kit does not know what {unknown[0]} does to a reply")
    given = request.params.get(ROUTES[request.route].batch)
    if isinstance(given, list) and any(isinstance(each, dict) for each in given):
        raise Unsupported("a list of objects may be one input or several")
    return given if isinstance(given, list) and given and type(given[0]) is not int else [given]


@rule
def has_each_result(answer: Answer) -> None:
    count, top = len(_inputs(answer)), as_request(answer.request).params.get("top_n")
    indices = [each.get("index") for each in _written(answer)]
    wanted = min(count, top) if type(top) is int and top > 0 else count
    holds = len(indices) == wanted == len({each for each in range(count) if each in indices})
    expect(holds, f"{wanted} results, each with the index of an input", f"the indices {indices}")
    widths = sorted({len(each) for each in answer.reply.vectors or ()})
    if as_request(answer.request).route != "pooling":  # That may give a vector for each token.
        expect(len(widths) <= 1, "vectors of one width", f"of {widths}")


@rule
def is_ranked(answer: Answer) -> None:
    documents, results = _inputs(answer), _written(answer)
    if len(results) < 2:
        raise Unsupported("one result has no order")
    scores = list(map(_score, results))
    expect(
        scores == sorted(scores, reverse=True), "the best document first", f"the scores {scores}"
    )
    for each in results:
        shown, index = each.get("document"), each.get("index", -1)
        text = shown.get("text") if isinstance(shown, dict) else shown
        if isinstance(text, str) and index in range(len(documents)):
            expect(
                text == documents[index], "each index with its own document", f"{index}: {text!r}"
            )


@rule
def keeps_the_best(answer: Answer, whole: Answer) -> None:
    scores = {each.get("index"): _score(each) for each in _written(whole)}
    kept = {each.get("index"): _score(each) for each in _written(answer)}
    noise = _noise(_results(whole))
    best = sorted(scores.values(), reverse=True)
    if not 0 < len(kept) < len(best) or best[0] - best[-1] <= _APART * noise:
        raise Unsupported("no document that was left out is clearly worse")
    for index, score in kept.items():
        own = scores.get(index, math.nan)
        holds = own >= best[len(kept) - 1] - noise and abs(score - own) <= noise
        expect(holds, "the best documents, with their scores", f"{kept} of {scores}")


@rule
def is_encoded_as_asked(answer: Answer) -> None:
    """OpenAI's client asks for base64 by itself, and takes floats in its place."""
    if as_request(answer.request).params.get("encoding_format") != "base64":
        holds = not any(isinstance(each.get("embedding"), str) for each in _written(answer))
        expect(holds, "a list of numbers, unless it asks for base64", "a text")
