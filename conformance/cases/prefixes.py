"""The live checks of a prefix cache. Each play draws new prompts, which nothing has cached."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt
from pytest_vllm_guards.checks.scenario import (
    Answer,
    Formula,
    Lacking,
    Scenario,
    Send,
    Step,
    Words,
    expect,
    filled,
    formula,
    rule,
)
from pytest_vllm_guards.contract import Unsupported

from .live import Client, Comparison, Output, Round, outputs_of, random_prompt, sent_alone
from .rounding import Pair, shared_length

NEAR = (
    *("repeat", "shorter", "one-shorter", "longer"),
    *("other-first-token", "other-middle-token", "other-last-token", "other-first-half"),
)
A_HIT = {"prefix_cache": Words("a prompt that hits the prefix cache")}
A_NEAR_HIT = {"prefix_cache_key": Words("a prompt that is nearly one in the prefix cache")}
A_SALT = {"cache_salt": Words("a cached prompt with another cache_salt")}
_SHORTEST, _LONGEST, _SLOW_SECONDS = 40, 5120, 2
_FILLERS, _ROUNDS = 32, 16
_ANY_PROMPTS = 8
"""So many tokens may be cached of any prompt, by chance."""


def near(kind: str, prompt: Any, other: Any) -> Any:
    """From a prompt and another of its length, one that is nearly the first."""
    size = len(prompt)
    half, third = size // 2, size // 6 * 2
    places = {"other-first-token": 0, "other-middle-token": half - 1, "other-last-token": size - 1}
    if (place := places.get(kind)) is not None:
        new = next(other[n : n + 1] for n in range(size) if other[n] != prompt[place])
        return prompt[:place] + new + prompt[place + 1 :]
    return {
        "repeat": prompt,
        "shorter": prompt[: size * 2 // 3],
        "one-shorter": prompt[:-1],
        "longer": prompt + other[:3],
        "other-first-half": other[:half] + prompt[half:],
        "other-ends": other[:third] + prompt[third : 2 * third] + other[2 * third :],
        "other-middle": prompt[:third] + other[third : 2 * third] + prompt[2 * third :],
        "longer-middle": prompt[:third] + other[third - 2 : 2 * third] + prompt[2 * third :],
    }[kind]


@dataclass(frozen=True)
class Reuse:
    """Sends prompts, and then twins of them: the same again, nearly the same, or for an adapter."""

    client: Client
    cold: str = ""
    """How to get each twin's reply with no cache: by "salt", "restart" or "eviction".

    Without that, only an exact repeat has a reply to be compared with.
    """
    adapters: Sequence[str] = ()

    def run(self, attempt: Attempt) -> Judgement:
        return _for_the_report(self._result(attempt))

    def _result(self, attempt: Attempt) -> Judgement:
        # The Responses API takes no lower limit than 16.
        output = 16 if self.client.route == "responses" else 8
        client = replace(self.client, length=output, streams=False)
        length, result = _length_that_hits(client, attempt)
        if not length:
            return result
        outputs: list[Output] = [it for it in outputs_of(client.engine) if it != "steered"]
        plan = Comparison(client, [], [client.length], outputs or ["free"], must_vary=True)
        # This comes first, because a script can neither restart a server nor be sure to fill it.
        result = replace(plan, builds=[lambda it: _repeats(it, length)]).run(attempt)
        if result.status == "unsupported":
            result = _failure_of_the_key(client, length, attempt) or result
        if result.status == "failed" or not self.cold:
            return result
        between: list[Send] = []
        if self.cold == "restart":
            between = [Send(client.engine.request(), "valid", afresh=True)]
        elif self.cold == "eviction":
            between = [_first(client, length) for _ in range(_FILLERS)]
        plan = replace(plan, builds=[lambda it: self._twins(it, length)], between=between)
        twins = plan.run(attempt)
        # It is the repeats that prove a hit.
        return twins if twins.status == "failed" or result.status == "passed" else result

    def _twins(self, client: Client, length: int) -> Round:
        """Each has an original of its own, so that none finds another in the cache."""
        steps, steady = _opening(client)
        pairs = []
        for kind in self.adapters or NEAR:
            originals, twin = _twin(client, "repeat" if self.adapters else kind, length, steady[0])
            if self.adapters:
                call = replace(as_request(twin.call), adapter=kind)
                twin = replace(twin, call=call, about={"adapter": kind})
            request = replace(
                client.request(prompt_of(twin)), adapter=as_request(twin.call).adapter
            )
            if self.cold == "salt":
                request = replace(request, params={**request.params, "cache_salt": new_salt()})
            steps += [*originals, twin]
            pairs.append((twin, Send(request, "valid", about=twin.about)))
        evidence = [] if self.cold == "restart" else [is_cold(steady[0])]
        cold = [each for _, each in pairs]
        return Round(steps, pairs, [steady] * len(pairs), (), evidence, cold)


def salts(client: Client, attempt: Attempt) -> Judgement:
    length, result = _length_that_hits(client, attempt)
    if not length:
        return result
    short = _first(client, 1)
    first = Send(client.request(fresh(client.alphabet, length), cache_salt=new_salt()), "control")
    hit = Send(client.request(prompt_of(first), cache_salt=salt_of(first)), "valid")
    other = client.request(prompt_of(first), cache_salt=new_salt())
    case = Send(other, "valid", [is_cold(short)], [shows_a_hit(short, hit)], about=A_SALT)
    return _for_the_report(attempt(Scenario([short, first, hit, case])))


def _for_the_report(result: Judgement) -> Judgement:
    """Without what was drawn, so that two runs write the same."""
    if not result.send:
        return result
    drawn = Words("drawn anew")
    call = filled(result.send.call, lambda it: drawn if isinstance(it, Formula) else it)
    return replace(result, sent=[call])


def _length_that_hits(client: Client, attempt: Attempt) -> tuple[int, Judgement]:
    """Four times the length of the first repeat that hits, so several blocks, or all that fits."""
    context = client.engine.described.context_length
    found, wanted, density = 0, _LONGEST, 0.0
    length = min(_SHORTEST, (context or 512) // 4)
    while length > found:
        short, first = _first(client, 1), _first(client, length + 4)  # A twin may be longer.
        again = Send(client.request(prompt_of(first)), "control")
        result = attempt.glance(Scenario([short, first, again]))
        if result.status != "passed":
            return (0 if result.status == "failed" else found), result
        least, cold, warm = (result.answers[each] for each in (short, first, again))
        overhead = least.reply.prompt_length or 0
        before, density = density, ((cold.reply.prompt_length or 0) - overhead) / (length + 3)
        if density < 0.8 * before:  # The engine has cut the prompt.
            break
        if _is_a_hit(warm, least):
            wanted = min(wanted, 4 * length)
        if context:  # Where it is not told, a letter and its space may be two tokens.
            wanted = min(wanted, int((context - overhead - client.length) / (density or 2)) - 8)
        found, length = length, min(2 * length, wanted)
        if (cold.reply.seconds or 0) > _SLOW_SECONDS:
            break
    return found, result


def _first(client: Client, length: int) -> Send:
    return Send(client.request(fresh(client.alphabet, length)), "control")


def _opening(client: Client) -> tuple[list[Step], tuple[Send, Send]]:
    """A prompt too short to be cached shows the size of any template, and that replies repeat."""
    short = _first(client, 1)
    second, third = sent_alone(client.request(prompt_of(short)) for _ in range(2))
    return (
        ([short], (short, short))
        if client.rounds == 1
        else ([short, second, third], (second, third))
    )


def _twin(client: Client, kind: str, length: int, short: Send) -> tuple[list[Send], Send]:
    originals, other = [_first(client, length)], fresh(client.alphabet, length)
    prompt = prompt_of(originals[0])
    if kind == "other-first-half":
        # Wherever blocks end, each of the twin's is then cached, if after another prefix.
        originals.append(Send(client.request(nearly("other-ends", prompt, other)), "control"))
        other = prompt_of(originals[1])
    about = A_HIT if kind == "repeat" else A_NEAR_HIT
    rules = [takes_only_what_it_shares(short, *originals)]
    return originals, Send(client.request(nearly(kind, prompt, other)), "valid", rules, about=about)


def _repeats(client: Client, length: int) -> Round:
    """A stream and a whole reply are repeated. Of near twins, only what was cached is judged."""
    steps, steady = _opening(client)
    for kind in ("other-first-token", "other-middle-token", "other-first-half"):
        originals, twin = _twin(client, kind, length, steady[0])
        steps += [*originals, twin] if client.round == 0 else []
    pairs = []
    for stream in (True, False):
        first = Send(client.request(fresh(client.alphabet, length), stream=stream), "control")
        again = Send(client.request(prompt_of(first), stream=stream), "valid", about=A_HIT)
        steps += [first, again]
        pairs.append((first, again))
    return Round(steps, pairs, [steady] * 2, evidence=[shows_a_hit(steady[0])])


def _failure_of_the_key(client: Client, length: int, attempt: Attempt) -> Judgement | None:
    """Where the engine does not say what it had cached, a wrong hit shows only in the reply."""

    def scenario(rounds: int) -> Scenario:
        sends = []
        for _ in range(rounds):
            for size, kinds in ((6, ["other-middle"]), (length, ["longer-middle", "other-middle"])):
                first = _first(client, size)
                twins = (nearly(it, prompt_of(first), fresh(client.alphabet, size)) for it in kinds)
                sends += [first, *sent_alone(map(client.request, twins))]
        *others, last = sends
        case = replace(last, role="valid", rules=[reads_its_own_prompt(*others)], about=A_NEAR_HIT)
        return Scenario([*others, case])

    if attempt.glance(scenario(1)).status != "failed":
        return None
    result = attempt(scenario(_ROUNDS))
    return result if result.status == "failed" else None


def _prompt(answer: Answer) -> Any:
    request = as_request(answer.request)
    if "messages" in request.params:
        return request.params["messages"][0]["content"]
    return request.prompt or request.params.get("prompt") or request.params["input"]


def _own_tokens(answer: Answer, short: Answer) -> int:
    """Those of the prompt without its template."""
    if answer.reply.prompt_length and short.reply.prompt_length:
        return answer.reply.prompt_length - short.reply.prompt_length
    return len(_prompt(answer)) // 2


def _is_a_hit(answer: Answer, short: Answer) -> bool:
    cached = (answer.reply.cached_tokens or 0) - (short.reply.prompt_length or 0)
    return cached >= max(_ANY_PROMPTS, _own_tokens(answer, short) / 4)


@formula
def fresh(alphabet: Sequence[Any], length: int) -> Any:
    return random_prompt(alphabet, length)


@formula
def prompt_of(answer: Answer) -> Any:
    return _prompt(answer)


@formula
def nearly(kind: str, prompt: Any, other: Any) -> Any:
    return near(kind, prompt, other)


@formula
def new_salt() -> str:
    return secrets.token_hex(16)


@formula
def salt_of(answer: Answer) -> Any:
    return as_request(answer.request).params["cache_salt"]


@rule
def shows_a_hit(answer: Answer, short: Answer, repeat: Answer | None = None) -> None:
    """Of the repeat, or else of this very request."""
    answer = repeat or answer
    if answer.reply.cached_tokens is None:
        raise Unsupported("no reply changed, but the engine gives no cached_tokens to show a hit")
    if not _is_a_hit(answer, short):
        # A slow engine has not been sent the longest prompts.
        doubt = Unsupported if (answer.reply.seconds or 0) > _SLOW_SECONDS / 2 else Lacking
        raise doubt("the engine caches no prefix, not even of the longest prompt that was sent")


@rule
def is_cold(answer: Answer, short: Answer) -> None:
    expect(not _is_a_hit(answer, short), "a prefill with nothing cached", "a hit of the cache")


@rule
def takes_only_what_it_shares(answer: Answer, short: Answer, *earlier: Answer) -> None:
    """Tokens need not be spread evenly over a text, so a quarter of what is new is given away."""
    prompt, reply = _prompt(answer), answer.reply
    if reply.cached_tokens and reply.prompt_length:
        shared = max(shared_length(prompt, _prompt(each)) for each in earlier)
        new = _own_tokens(answer, short) * (1 - shared / len(prompt))
        holds = reply.cached_tokens <= reply.prompt_length - 0.75 * new + _ANY_PROMPTS
        got = "more cached tokens than it shares with any earlier prompt"
        expect(holds, "the cached blocks of its own prefix alone", got, "corruption")


@rule
def reads_its_own_prompt(answer: Answer, *others: Answer) -> None:
    """A model may be deaf to the middle of a prompt. But only a cache is deaf to that of a long
    one, hears that of a short one, and hears one more token there."""
    answers = [*others, answer]
    rounds = [answers[n : n + 5] for n in range(0, len(answers), 5)]
    wrong = sum(
        Pair(short, other).differs and Pair(first, longer).differs and not Pair(first, twin).differs
        for short, other, first, longer, twin in rounds
    )
    got = "the reply to an earlier prompt with the same beginning, end and length"
    expect(wrong < len(rounds) * 7 / 8, "the reply to its own prompt", got, "corruption")
