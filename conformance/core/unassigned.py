"""The `unassigned` guard: IDs that no token owns are never sampled, and never do harm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hypothesis import strategies as st

from pytest_vllm_guards.checks.calls import DrawPrompts
from pytest_vllm_guards.checks.scenario import (
    Answer,
    NotInstalled,
    Scenario,
    Send,
    Step,
    expect,
    rule,
)
from pytest_vllm_guards.checks.search import Search
from pytest_vllm_guards.contract import Capability, Config, Request, Unsupported

from ..cases.rules import ids_of, samples
from ..cases.subject import FAVOURED, RUNNER_UP, Subject
from ..cases.suite import Suite

suite = Suite("unassigned")

STEERED = [Capability.LOGITS]
SAMPLER = {"": Config(sampler=True, holes=True)}
SPARSE = {"": Config(holes=True)}
KINDS = {"hole": "hole", "beyond": "beyond"}
MODES: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0},
    "random": {"temperature": 1.0},
    "seeded": {"temperature": 0.7, "seed": 1},
    "top-k": {"temperature": 1.0, "top_k": 2},
    "top-p": {"temperature": 1.0, "top_p": 0.5},
}
OVERWHELMING = 60_000.0  # Beyond a finite penalty that stands in for a mask; within float16.
MOST_IDS = 128
# A hole that is as likely as any other entry is then missed with a chance of e**-14, under 1e-6.
DRAWS_PER_ENTRY = 14


@suite.check(
    "UNA-1",
    cases={f"{mode}.{kind}": (mode, kind) for mode in MODES for kind in KINDS},
    configs=SAMPLER,
    needs=STEERED,
)
def a_favoured_unassigned_id_is_not_sampled(engine: Subject, case: tuple[str, str]) -> Scenario:
    mode, kind = case
    return steered(engine, favouring(engine, unassigned(engine, kind), MODES[mode]))


@suite.check("UNA-1.overwhelming", configs=SAMPLER, needs=STEERED)
def no_logit_is_high_enough(engine: Subject) -> Scenario:
    modes = (MODES["greedy"], MODES["random"])
    return steered(engine, *(favouring(engine, unassigned(engine), m, OVERWHELMING) for m in modes))


@suite.check("UNA-1.batch", configs=SAMPLER, needs=STEERED)
def no_request_of_a_batch_samples_one(engine: Subject) -> Scenario:
    return steered(engine, tuple(favouring(engine, unassigned(engine), m) for m in MODES.values()))


@suite.check(
    "UNA-1.assigned", cases={"edges": False, "added": True}, configs=SAMPLER, needs=STEERED
)
def assigned_ids_are_still_sampled(engine: Subject, added: bool) -> Scenario:
    described = engine.described
    missing = set(described.unassigned)
    unassigned(engine)  # With nothing to mask, this would prove UNA-1 and try nothing.
    near = {token + step for token in missing for step in (-1, 1)} | {0}
    edges = [each for each in sorted(near - missing) if 0 <= each < (described.vocab_size or 2**31)]
    if not (tokens := spread(described.added if added else edges, 12)):
        raise Unsupported("the target names no added token")
    requests = {each: engine.request(None, {each: FAVOURED}, max_tokens=1) for each in tokens}
    return steered(engine, *(Send(r, "either", [samples_best([t])]) for t, r in requests.items()))


@suite.check("UNA-1.search", configs=SAMPLER, needs=STEERED)
def search_logits_and_samplers(engine: Subject) -> Search:
    tokens = st.lists(st.sampled_from(unassigned(engine)), min_size=1, max_size=4, unique=True)
    params = st.fixed_dictionaries(
        {"temperature": st.sampled_from([0, 0.1, 1.0, 1.5]), "max_tokens": st.integers(1, 2)},
        optional={"top_k": st.integers(1, 8), "top_p": st.sampled_from([0.9, 0.1])},
    )
    return Search(st.tuples(tokens, params), lambda each: steered(engine, favouring(engine, *each)))


@suite.check(
    "UNA-2",
    cases=lambda engine: {name: name for name in engine.described.generators or [""]},
    configs=SPARSE,
)
def a_generator_draws_assigned_ids_from_everywhere(engine: Subject, generator: str) -> Scenario:
    if not generator:
        raise Unsupported("the target names no random-prompt generator")
    if program := engine.described.absent_programs.get(generator):
        raise NotInstalled(program)
    draw = DrawPrompts(generator, DRAWS_PER_ENTRY)
    return Scenario([engine.plain(), Send(draw, "valid", [draws_assigned_ids_from_everywhere()])])


@suite.check("UNA-3.prompt", cases=KINDS, configs=SPARSE, needs=[Capability.TOKENS])
def an_unassigned_id_in_a_prompt_does_no_harm(engine: Subject, kind: str) -> Scenario:
    first, last, logits = engine.letter("a"), engine.letter("b"), engine.leaning_to("a")
    cases = [
        Send(engine.request(prompt, logits), "either")
        for token in spread(unassigned(engine, kind), 3)
        # A detokenizer primes itself on the prompt's end.
        for prompt in ([token], [first, token, last], [first, token])
    ]
    return Scenario([Send(engine.request([first, last], logits), "ordinary"), *cases])


@suite.check("UNA-3.output", cases=KINDS, configs=SPARSE, needs=STEERED)
def an_unassigned_id_from_the_model_does_no_harm(engine: Subject, kind: str) -> Scenario:
    def saying(token: int) -> Request:
        return engine.request(None, {engine.letter("a"): RUNNER_UP, token: FAVOURED}, max_tokens=3)

    cases = [Send(saying(each), "either") for each in spread(unassigned(engine, kind), 3)]
    return Scenario([steering(engine), Send(saying(engine.letter("b")), "ordinary"), *cases])


def unassigned(engine: Subject, kind: str | None = None) -> list[int]:
    """The holes inside the tokenizer's range, the rows beyond its end, or both."""
    missing, end = set(engine.described.unassigned), engine.described.vocab_size or 2**31
    while end - 1 in missing:
        end -= 1
    tokens = [
        each for each in sorted(missing) if kind in (None, "hole" if each < end else "beyond")
    ]
    if not tokens:
        where = {"hole": " inside the tokenizer's range", "beyond": " beyond the tokenizer's end"}
        raise Unsupported(f"the target names no unassigned ID{where.get(kind or '', '')}")
    return spread(tokens, MOST_IDS)


def spread(tokens: Sequence[int], most: int) -> list[int]:
    """At most so many, evenly, with the first and the last."""
    if len(tokens) <= most:
        return list(tokens)
    return [tokens[n * (len(tokens) - 1) // (most - 1)] for n in range(most)]


def steering(engine: Subject) -> Send:
    token = engine.letter("b")
    request = engine.request(None, {token: RUNNER_UP}, max_tokens=1)
    return Send(request, "control", evidence=[samples([token])])


def steered(engine: Subject, *steps: Step) -> Scenario:
    return Scenario([steering(engine), *steps], caveat=engine.described.steering_caveat)


def favouring(
    engine: Subject, tokens: Sequence[int], params: Mapping[str, Any], logit: float = FAVOURED
) -> Send:
    """With these IDs out of the way, every step must give the runner-up."""
    runner_up, params = engine.letter("a"), {"max_tokens": 3, **params}
    logits = {runner_up: RUNNER_UP, **dict.fromkeys(tokens, logit)}
    rules = [samples_best([runner_up] * params["max_tokens"])]
    return Send(engine.request(engine.prompt(3), logits, **params), "either", rules)


@rule
def samples_best(answer: Answer, wanted: list[int]) -> None:
    ids, engine = ids_of(answer), answer.engine
    bad = sorted(set(ids) & set(engine.unassigned))
    expect(not bad, "only assigned IDs", f"sampled {ids}; no token owns {bad}")
    # An engine may leave its stop token out. Where steering is in doubt, a miss shows nothing.
    excused = (not ids and wanted[0] in engine.added) or engine.steering_caveat
    expect(ids == wanted or excused, f"the best assigned ID: {wanted}", f"sampled {ids}")


@rule
def draws_assigned_ids_from_everywhere(answer: Answer) -> None:
    assert answer.drawn is not None
    vocabulary = answer.drawn.vocabulary or answer.engine
    size, missing = vocabulary.vocab_size or 0, set(vocabulary.unassigned)
    if vocabulary is answer.engine:
        unassigned(Subject(vocabulary))  # With no hole to hit, no generator could fail.
    drawn, count = set(answer.drawn.distinct), answer.drawn.count
    bad = sorted(each for each in drawn if each in missing or not 0 <= each < size)
    expect(not bad, "only assigned IDs", f"drew {len(bad)} that no token owns: {bad[:20]}")
    if count < DRAWS_PER_ENTRY * size:
        raise Unsupported(f"{count} draws from {size} entries are too few to rule a hole out")

    # A generator may pass over added tokens, and bytes that are no text; not over a whole range.
    ordinary = sorted(set(range(size)) - missing - set(vocabulary.added))
    expected = "IDs from the whole vocabulary"
    expect(2 * len(drawn) >= len(ordinary), expected, f"{len(drawn)} of {len(ordinary)}")
    tenth = max(1, len(ordinary) // 10)
    for part in (ordinary[:tenth], ordinary[-tenth:]):
        expect(drawn.intersection(part), expected, f"none from {part[0]} to {part[-1]}")
