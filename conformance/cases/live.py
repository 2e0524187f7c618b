"""The shape of a check on a running engine: its case is sent among requests that must not notice.

One round in which every reply is as it was alone passes. After a difference more rounds are
played, with other prompts, until the rules of rounding.py can tell what it is.
"""

from __future__ import annotations

import itertools
import random
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt, Plan
from pytest_vllm_guards.checks.scenario import (
    Answer,
    Formula,
    Missed,
    Scenario,
    Send,
    Step,
    Words,
    answer_to,
    formula,
    members,
    overlap,
    rule,
)
from pytest_vllm_guards.contract import Capability, Config, Request
from pytest_vllm_guards.contract.routes import ROUTES, USUAL_ROUTES

from .rounding import ALIKE, UNEXPLAINED, as_alone, is_explained, is_random, outputs_vary
from .subject import Subject

_T = TypeVar("_T")
Output = Literal["free", "letters", "steered"]
"""The model says what it likes, or any letter, or the letter that it is told."""
Pairs = Sequence[tuple[Send, Send]]

GENERATING = tuple(name for name, route in USUAL_ROUTES.items() if route.length)
WITH_ROUTES = Config(task="chat")
IN_A_BATCH = {"batch": Words("a request that runs beside others")}
ROUNDS = (1, 4, 16, 48)
SURE_ROUNDS = 16
"""A failure is reported with so many rounds, because its script must show it every time."""
_SHARES = 5


@dataclass(frozen=True)
class Client:
    """Writes the requests of one round."""

    engine: Subject
    route: str = ""
    """If given, it writes whole bodies for this one of `ROUTES`."""
    output: Output = "free"
    length: int = 16
    round: int = 0
    rounds: int = 1
    streams: bool = True

    @property
    def is_exact(self) -> bool:
        """The kit decides each token, so any difference is a fault. Not every route is steered."""
        return is_exact(self.engine) and self.output == "steered" and not self.route

    @property
    def alphabet(self) -> Sequence[Any]:
        if self.route or self.engine.prefers_text:
            return string.ascii_lowercase
        known = {text: token for token, text in self.engine.described.characters.items()}
        return [known.get(each, n) for n, each in enumerate(string.ascii_lowercase, 1)]

    def prompt(self, label: str, length: int) -> Any:
        """Labels share no prefix, so that one check leaves nothing in the cache for another."""
        return random_prompt(self.alphabet, length, f"{label} {self.route} {self.round}")

    def request(
        self, prompt: Any, says: str = "a", /, stream: bool | None = None, **params: Any
    ) -> Request:
        engine, logits = self.engine, {}
        params = {"max_tokens": self.length, "temperature": 0, **params}
        stream = (self.streams if stream is None else stream) and engine.can(Capability.STREAMING)
        if self.output == "steered":
            logits = engine.leaning_to(says)
        elif self.output == "letters":
            logits = dict.fromkeys(map(engine.letter, string.ascii_lowercase), 10.0)
        elif engine.knows("ignore_eos") and not self.route:
            params["ignore_eos"] = True
        if not self.route:
            return Request(prompt, params, logits=logits, stream=stream)
        route = ROUTES[self.route]
        params[route.length] = params.pop("max_tokens")
        field, *nested = route.texts[0].split(".")
        params[field] = one_turn(prompt) if nested else prompt
        if stream:
            params["stream"] = True
        if stream and not route.last_events:
            params["stream_options"] = {"include_usage": True}
        return Request("", params, "json", logits, stream=stream, route=self.route)


@dataclass(frozen=True)
class Round:
    """Each pair has a request as it was sent alone, and as it was sent later."""

    steps: Sequence[Step]
    case: Pairs
    """The later one of the last pair is in the round's last step."""
    repeats: Pairs
    """For each pair of the case, one that shows whether the engine repeats itself at all."""
    control: Pairs = ()
    """The pairs of a batch of the same size and shape, in which nothing is suspect."""
    evidence: Sequence[Formula] = ()
    afterwards: Sequence[Step] = ()
    """Played when the steps of all rounds have been, and then `Comparison.between`."""


@dataclass(frozen=True)
class Comparison:
    client: Client
    builds: Sequence[Callable[[Client], Round]]
    """The next is tried only if the engine is too quick for this one."""
    lengths: Sequence[int] = ()
    outputs: Sequence[Output] = ()
    """The next is tried only if no reply differed, and this one gave all prompts the same."""
    must_vary: bool = False
    """Even the last of them shows nothing if it gives all prompts the same."""
    before: Sequence[Step] = ()
    between: Sequence[Step] = ()
    caveat: str = ""

    def run(self, attempt: Attempt) -> Judgement:
        engine, counts, was_wrong = self.client.engine, list(ROUNDS), False
        outputs = list(self.outputs or outputs_of(engine))
        tries = list(itertools.product(self.builds, self.lengths or output_lengths(engine)))
        # A fault of any batch shows in the control of every check, and is proved only once.
        proved: dict[str, Judgement] = attempt.notes.setdefault("faults of any batch", {})
        while True:
            build, length = tries[0]
            client = replace(self.client, output=outputs[0], length=length, rounds=counts[0])
            scenario = self._scenario(client, build, len(outputs) > 1 or self.must_vary)
            is_final = client.is_exact or client.rounds >= SURE_ROUNDS
            result = attempt(scenario) if is_final else attempt.glance(scenario)
            if result.status == "failed" and result.rule != as_alone().name:
                is_confirmed = is_final or (result.answer and result.answer.harmful)
                return _without_evidence(result if is_confirmed else attempt(scenario))
            if result.status == "failed" and is_final:
                result = _without_evidence(result)
                if result.send and result.send.is_control:
                    proved[client.route] = result.slim()
                return result
            differs = result.status == "failed" or result.reason == UNEXPLAINED
            if differs and client.route in proved:
                return proved[client.route]
            if result.status == "failed":
                counts, was_wrong = [each for each in counts if each >= SURE_ROUNDS], True
                continue
            if was_wrong and result.status == "passed":
                result, differs = Judgement("unsupported", UNEXPLAINED), True
            too_quick = result.missed or (differs and client.rounds > 1 and _seldom_met(result))
            if too_quick and tries[1:]:
                del tries[0]
            elif differs and counts[1:]:
                del counts[0]
            elif result.reason == ALIKE and outputs[1:]:
                del outputs[0]
            else:
                return result

    def _scenario(self, client: Client, build: Callable[[Client], Round], vary: bool) -> Scenario:
        """The last request of the control judges all rounds of it, and so does that of the case."""
        rounds = [build(replace(client, round=n)) for n in range(client.rounds)]
        case = [send for each in rounds for pair in each.case for send in pair]
        control = [send for each in rounds for pair in each.control for send in pair]
        repeats = listed(*(send for each in rounds for pair in each.repeats for send in pair))
        count, judges = len(rounds), {}
        if control:  # What goes wrong there is a fault of any batch, and none of the case.
            last = control.pop()
            rules = [as_alone(count, False, listed(*control), repeats)]
            judges[last] = replace(last, rules=rules, about=IN_A_BATCH)
            control.append(judges[last])
        last = case.pop()
        seen = (listed(*map(answer_to, case)), repeats, listed(*control))
        evidence = [is_explained(count, *seen), *rounds[-1].evidence]
        if vary and count == 1:
            varies = outputs_vary(*(it for it in case[::2] if not is_random(it.call)))
            # A stop that fits every output ends its own request, which then meets no other.
            evidence.insert(len(evidence) if self.must_vary else 1, varies)
        rules = [*last.rules, as_alone(count, client.is_exact, *seen)]
        judges[last] = replace(last, rules=rules, evidence=evidence)
        steps = [*self.before, *(step for each in rounds for step in each.steps), *self.between]
        steps += (step for each in rounds for step in each.afterwards)
        steps = [tuple(judges.get(each, each) for each in members(step)) for step in steps]
        return Scenario(steps, self.caveat)


def _without_evidence(failure: Judgement) -> Judgement:
    """Its script must pass on an engine that is mended, and then has no difference to explain."""
    if failure.scenario is None:
        return failure
    return replace(
        failure, scenario=failure.scenario.with_each(lambda it: replace(it, evidence=()))
    )


def _seldom_met(result: Judgement) -> bool:
    batched = [answer for send, answer in result.answers.items() if not send.is_control]
    streams = [each for each in batched if as_request(each.request).stream]
    met = [one for one in streams if any(overlap(one, it) for it in batched if it is not one)]
    return len(met) < len(streams) * 2 / 3


@dataclass(frozen=True)
class Procedure:
    """A plan that is a function."""

    run: Callable[[Attempt], Judgement]


def on_routes(engine: Subject, routes: Sequence[str], plan: Callable[..., Plan]) -> Procedure:
    """The plan gets a client for each route that is served. Any other costs one request."""

    def run(attempt: Attempt) -> Judgement:
        served = []
        for client in (Client(engine, each) for each in routes):
            first = Send(client.request(client.prompt("", 2), stream=False), "control")
            result = attempt(Scenario([first]))
            if result.status == "failed":
                return result
            if not result.lacking:
                served.append(client)
        return plan(*served).run(attempt) if served else result

    return Procedure(run)


def sent_alone(requests: Iterable[Request]) -> list[Send]:
    return [Send(each, "control") for each in requests]


def side_by_side(
    client: Client, alone: Sequence[Send], about: Mapping[str, Words] = IN_A_BATCH
) -> Round:
    """The batch itself is the case, so it has no control."""
    *others, last = (Send(each.call, "bystander") for each in alone)
    batch = (*others, replace(last, role="valid", about=about))
    steps, repeats = repeated(client, alone)
    return Round([*steps, batch], [*zip(alone, batch, strict=True)], repeats)


def beside(
    client: Client,
    alone: Sequence[Send],
    case: Sequence[Send],
    place: int,
    case_alone: Send | None = None,
) -> Round:
    """The case joins these requests at this place. `case_alone` is for its last request.

    In the control, ordinary requests take its place. They are as many, and stay to the end.
    """
    stand_ins = sent_alone(
        client.request(client.prompt(f"in its place {n}", 7), "z", max_tokens=client.length + 8)
        for n in range(sum(_rows(as_request(each.call)) for each in case))
    )
    batch = [Send(each.call, "bystander") for each in alone]
    quiet, extras = (sent_alone(as_request(it.call) for it in some) for some in (alone, stand_ins))
    pairs, control = [*zip(alone, batch, strict=True)], [*zip(alone, quiet, strict=True)]
    controls: list[Step] = [(*quiet[:place], *extras, *quiet[place:])]
    evidence = []
    if case_alone:
        pairs.insert(0, (case_alone, case[-1]))
        control.insert(0, (stand_ins[0], extras[0]))
        controls.insert(0, stand_ins[0])
        evidence.append(ran_beside(case[-1], *batch[:-1]))
    if client.is_exact:
        control, controls = [], []
    steps, repeats = repeated(client, [first for first, _ in pairs])
    steps += [*controls, (*batch[:place], *case, *batch[place:])]
    return Round(steps, pairs, repeats, control, evidence)


def repeated(client: Client, alone: Sequence[Send]) -> tuple[list[Step], list[tuple[Send, Send]]]:
    """Each is sent alone. A random one is sent twice, and after a difference so is one in turn."""
    steps: list[Step] = []
    pairs = []
    for n, first in enumerate(alone):
        has_its_turn = client.rounds > 1 and n == client.round % len(alone)
        again = Send(first.call, "control") if has_its_turn or is_random(first.call) else first
        steps[:0] = dict.fromkeys([first, again])  # The case may quote the replies of the others.
        pairs.append((first, again))
    return steps, pairs


def _rows(request: Request) -> int:
    """How many rows of a batch it may take. To overtake it, another request is sent."""
    return 2 if "n" in request.params or request.hang_up == "overtaken" else 1


def among_bystanders(
    client: Client, scenario: Scenario, logits: Mapping[int, float] | None = None
) -> Comparison:
    """The scenario's last request joins running ones, which may be given these logits."""
    *controls, last = scenario.steps
    (intruder,) = members(last)
    call = replace(as_request(intruder.call), costly=False)

    def build(client: Client) -> Round:
        requests = staying(client, "bystander")
        if logits:
            requests = [replace(each, logits=logits) for each in requests[1:]]
        return beside(client, sent_alone(requests), [replace(intruder, call=call)], 2)

    plan = Comparison(client, [build], before=controls, caveat=scenario.caveat)
    return replace(plan, lengths=(4, 16), outputs=["steered"]) if logits else plan


def staying(client: Client, label: str, first_length: int = 4) -> list[Request]:
    """Ordinary requests. The last two are streams, which can show that they ran side by side."""
    return [
        client.request(client.prompt(label, first_length), "u"),
        client.request(client.prompt("x", 5), "v", stream=False, max_tokens=client.length + 1),
        client.request(client.prompt("y", 6), "w", max_tokens=client.length + 2),
        client.request(client.prompt("z", 3), "x", max_tokens=client.length + 3),
    ]


def is_exact(engine: Subject) -> bool:
    """Whether the kit decides the logits, so that there is no noise."""
    return engine.can(Capability.LOGITS) and not engine.described.steers_by_bias


def outputs_of(engine: Subject) -> list[Output]:
    """The freer, the more of a fault shows in the output."""
    if not engine.can(Capability.LOGITS):
        return ["free"]
    return ["steered"] if is_exact(engine) else ["free", "letters", "steered"]


def room(engine: Subject) -> int:
    """The tokens that each of several running requests may take.

    Some servers share one context among four slots. CAC-4 alone is about overfilling that.
    """
    context = engine.described.context_length or 512
    return context if is_exact(engine) else context // _SHARES


def output_lengths(engine: Subject) -> tuple[int, ...]:
    """The longer is tried only if the engine is too quick for the shorter."""
    return 16, max(20, min(100, room(engine) - 20))


def offered(table: Mapping[str, _T], *needs: Capability) -> Callable[[Subject], Mapping[str, _T]]:
    return lambda engine: table if all(map(engine.can, needs)) else {}


def random_prompt(alphabet: Sequence[Any], length: int, seed: str | None = None) -> Any:
    """Token IDs, or letters with spaces between them."""
    drawn = random.Random(seed).choices(alphabet, k=length)
    return " ".join(drawn) if isinstance(alphabet, str) else drawn


@formula
def one_turn(text: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": text}]


@formula
def listed(*answers: Answer) -> list[Answer]:
    return list(answers)


@rule
def ran_beside(answer: Answer, one: Answer, *others: Answer) -> None:
    """`one` overlapped this request, or any of the others."""
    if not any(overlap(one, each) for each in (answer, *others)):
        raise Missed("the request was not seen to run side by side with another")
