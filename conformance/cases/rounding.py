"""Tells corruption from rounding. docs/traffic.md gives the reasoning, and the risk of each test.

A real model's arithmetic depends on its batch. That tips a token now and then, at no fixed place,
and all that follows may differ. So what counts is where a reply first parts from the one that the
same request got alone, over several rounds with other prompts.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.scenario import Answer, expect, rule
from pytest_vllm_guards.contract import Request, Unsupported

UNEXPLAINED = "a reply differed, and that was shown to be neither rounding nor a fault"
ALIKE = "the model says the same to each prompt, so a fault might not show"
AS_ALONE = "the reply that it gets alone"

# A check fails if rounding that tips one token in 5 would hardly ever do what was seen. It passes
# only if rounding that tips one in 10 might well.
WORST_RATE, PROOF = 1 / 5, 1e-7
USUAL_RATE, DOUBT = 1 / 10, 0.005


class Pair(NamedTuple):
    """Two answers to one request."""

    alone: Answer
    later: Answer

    @property
    def parting(self) -> float:
        """How many tokens they agree in before the first that differs, if one does."""
        one, other = self.alone.reply, self.later.reply
        ours, theirs = list(one.token_ids or ()), list(other.token_ids or ())
        if ours != theirs:
            return shared_length(ours, theirs)
        if one.text == other.text:
            return math.inf
        text = one.text or ""
        return shared_length(text, other.text or "") * self.length // max(1, len(text))

    @property
    def differs(self) -> bool:
        return self.parting < math.inf

    @property
    def length(self) -> int:
        return self.alone.length or len((self.alone.reply.text or "").split())


Table = list[list[Pair]]
"""A row for each round, and a column for each place in the batch."""


def shared_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    unlike = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unlike, min(len(one), len(other)))


def is_random(request: object) -> bool:
    return isinstance(request, Request) and bool(request.params.get("temperature"))


@rule
def as_alone(
    answer: Answer, rounds: int, exact: bool, case: list[Answer], *controls: list[Answer]
) -> None:
    """Each list has two answers for each request. This rule's own is the last of `case`."""
    table, control = _tables(rounds, [*case, answer], *controls)
    for row in table:
        for pair in row:
            got = _beyond_rounding(pair, [each.alone for each in row if each is not pair])
            if exact and pair.differs:
                got = f"{_output(pair.later)!r} in place of {_output(pair.alone)!r}"
            expect(not got, AS_ALONE, got, "corruption")
    for chance, got in _chances(table, WORST_RATE):
        expect(chance > PROOF, AS_ALONE, got, "corruption")
    # The one-sided test of Kolmogorov and Smirnov, which is exact for samples of one size.
    chance = math.comb(2 * rounds, rounds - _lead(table, control)) / math.comb(2 * rounds, rounds)
    got = "another reply, far sooner or more often than beside ordinary requests"
    expect(chance > PROOF, AS_ALONE, got, "corruption")


@rule
def is_explained(answer: Answer, rounds: int, case: list[Answer], *controls: list[Answer]) -> None:
    """More than one round is played only after a difference, which rounding must account for."""
    table, control = _tables(rounds, [*case, answer], *controls)
    if not table[0]:
        raise Unsupported("the engine does not repeat its replies, even to a request that is alone")
    if not any(_output(pair.alone) for row in table for pair in row):
        raise Unsupported("the target shows neither the text nor the IDs of a reply")
    if rounds == 1:
        explained = not any(pair.differs for pair in table[0])
    else:
        explained = all(chance > DOUBT for chance, _ in _chances(table, USUAL_RATE))
        if control:
            is_noisy = any(pair.differs for row in control for pair in row)
            explained = explained and is_noisy and _lead(table, control) <= rounds / 2
    if not explained:
        raise Unsupported(UNEXPLAINED)


@rule
def outputs_vary(answer: Answer, *others: Answer) -> None:
    """One output that is the beginning of another shows only their limits."""
    first, *rest = sorted((_output(each) for each in (answer, *others)), key=len)
    if all(shared_length(first, each) == len(first) for each in rest):
        raise Unsupported(ALIKE)


@rule
def has_its_own_numbers(answer: Answer, places: list[int], *alone: Answer) -> None:
    """Of the inputs that were sent alone, this request had those at `places`.

    Rounding moves a vector a little, and never to where a neighbour's is.
    """
    known, rows = [_numbers(each)[0] for each in alone], _numbers(answer)
    expected = "the result that each input gets alone"
    expect(len(rows) == len(places), expected, f"{len(rows)} for {len(places)}", "corruption")
    furthest = 0.0
    for place, row in zip(places, rows, strict=True):
        size = max(1.0, math.hypot(*known[place]))
        gaps = [math.dist(it, row) / size if len(it) == len(row) else math.inf for it in known]
        # A single score may well land on a neighbour's that is close.
        least = 0.03 if len(row) == 1 else 1e-4
        swapped = gaps[place] > max(least, 10 * min(gaps))
        expect(not swapped, expected, "the result of another input", "corruption")
        expect(gaps[place] < 0.2, expected, "a result that is far from it", "corruption")
        furthest = max(furthest, gaps[place])
    if furthest > 0.05:
        raise Unsupported(UNEXPLAINED)


def _numbers(answer: Answer) -> Sequence[Sequence[float]]:
    rows = answer.reply.vectors or [[each] for each in answer.reply.scores or ()]
    if not rows:
        raise Unsupported("the reply shows no vector and no score")
    return rows


def _output(answer: Answer) -> Sequence[Any]:
    return answer.reply.text or list(answer.reply.token_ids or ())


def _tables(
    rounds: int, case: list[Answer], repeats: list[Answer], control: Sequence[Answer] = ()
) -> tuple[Table, Table]:
    """Without the requests that do not repeat their replies even when alone, or were refused."""

    def table(answers: Sequence[Answer]) -> Table:
        pairs = list(map(Pair, answers[::2], answers[1::2]))
        return [pairs[n : n + width] for n in range(0, len(pairs), width)]

    def counts(place: int) -> bool:
        again = [row[place] for row in table(repeats)]
        if any(row[place].later.outcome != "accepted" for row in table(case)):
            return False
        if is_random(again[0].alone.request):
            return sum(each.differs for each in again) <= rounds / 8
        return is_steady

    width = len(case) // rounds // 2
    twice = {id(it.later): it for row in table(repeats) for it in row if it.alone is not it.later}
    greedy = [each for each in twice.values() if not is_random(each.alone.request)]
    is_steady = all(chance > DOUBT for chance, _ in _tipping(greedy, USUAL_RATE))
    kept = list(map(counts, range(width)))
    one, other = ([[*itertools.compress(row, kept)] for row in table(it)] for it in (case, control))
    return one, other


def _beyond_rounding(pair: Pair, neighbours: Sequence[Answer]) -> str:
    """What is wrong with a reply that no tipped token can explain."""
    own, got = pair.alone.reply, pair.later.reply
    if got.completions != own.completions:
        return f"{got.completions} completions in place of {own.completions}"
    for name in ("logprobs", "prompt_logprobs") if got.text and own.text else ():
        if bool(getattr(got, name)) != bool(getattr(own, name)):
            return f"{name} only when alone, or only when not"
    # Some engines run on past the limit, to finish a character of several bytes.
    is_ascii = f"{own.text}{got.text}".isascii()
    at_the_limit = is_ascii and got.finish_reason == own.finish_reason == "length"
    for other in (each.reply for each in neighbours):
        if got.prompt_length and own.prompt_length != got.prompt_length == other.prompt_length:
            return "the usage of another request"
        if at_the_limit and other.finish_reason == "length":
            if got.output_length and own.output_length != got.output_length == other.output_length:
                return "as many tokens as another request asked for"
            # The two have unlike limits, so a tipped token cannot have made them the same.
            is_telling = len(set(got.text or "")) > 4 and own.output_length != other.output_length
            if is_telling and own.text != got.text == other.text:
                return "the reply to another request"
    return ""


def _chances(table: Table, rate: float) -> Iterator[tuple[float, str]]:
    """Each thing that looks wrong, after the chance that rounding at this rate would do it."""
    yield _chance_of_swaps(table), "a reply that is nearer to that of another request"
    for pairs in ([*itertools.chain(*table)], *zip(*table, strict=True)):
        yield from _tipping(pairs, rate)


def _tipping(pairs: Sequence[Pair], rate: float) -> Iterator[tuple[float, str]]:
    partings = [each.parting for each in pairs]
    tips = [each for each in partings if each < math.inf]
    for place in sorted(set(tips)):
        reached = sum(each >= place for each in partings)
        got = "another reply, from the same token on, whatever the prompt"
        yield _at_least(tips.count(place), reached, rate), got
    tokens = sum(min(each.length, each.parting) for each in pairs) + len(tips)
    yield _at_least(len(tips), int(tokens), rate), "another reply, more often than rounding gives"


def _chance_of_swaps(table: Table) -> float:
    """A tipped reply may resemble another, but one of its own batch no more than one of any."""
    known = [(row, pair) for row in table for pair in row]
    strays = []
    for row, pair in ((row, pair) for row, pair in known if pair.differs):
        got = _output(pair.later)
        likeness = [
            sum(a == b for a, b in zip(got, _output(it.alone), strict=False)) for _, it in known
        ]
        best = max(likeness)
        its_row, nearest = known[likeness.index(best)]
        if nearest is not pair and best > len(got) / 3 and likeness.count(best) == 1:
            strays.append(its_row is row)
    return _at_least(sum(strays), len(strays), 1 / len(table))


def _lead(table: Table, control: Table) -> int:
    """In how many more rounds than the control the case has gone wrong, by any one token."""

    def columns(rows: Table) -> list[Sequence[float]]:
        partings = [[pair.parting for pair in row] for row in rows]
        return [*zip(*partings, strict=True), [min(row, default=math.inf) for row in partings]]

    leads = [0]
    for ours, theirs in zip(columns(table), columns(control), strict=True) if control else ():
        for place in set(ours) - {math.inf}:
            leads.append(sum(it <= place for it in ours) - sum(it <= place for it in theirs))
    return max(leads)


def _at_least(count: int, tries: int, rate: float) -> float:
    """The tail of the binomial distribution. Logarithms keep thousands of tries in range."""
    if count <= tries * rate:
        return 1.0
    return sum(
        math.exp(
            math.log(math.comb(tries, n)) + n * math.log(rate) + (tries - n) * math.log1p(-rate)
        )
        for n in range(count, tries + 1)
    )
