"""The shape of a check on a route: a legal body, and then that body with one suspect change."""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from pytest_vllm_guards.checks.plans import Check, Plan
from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send, Words, expect, rule
from pytest_vllm_guards.contract import Capability, Config, Expectation, Request, Unsupported
from pytest_vllm_guards.contract.routes import MODEL, POOLING, ROUTES, Route

from .fields import FIELDS
from .subject import Subject
from .suite import check_of, dotted

MOST_BYTES = 8 * 2**20
MISSING = ...
"""As a value, it takes its field out."""
Changes = Mapping[str, Any]
"""Values by their place in a body. A dot nests, and a value may be a function of the engine."""

_CLASSES: dict[str, Expectation] = {"1": "valid", "2": "invalid"}
_QUICK_BYTES = 2**18


@dataclasses.dataclass(frozen=True)
class Verbatim:
    """A value that goes into the body as this text: one that is too deep, or is no JSON."""

    text: str


@dataclasses.dataclass(frozen=True)
class Costly:
    """A value that may be legal and merely slow."""

    value: Any


@dataclasses.dataclass(frozen=True)
class Entry:
    """A feature of a route. An engine that refuses its legal body does not offer it."""

    route: str
    legal: Changes = dataclasses.field(default_factory=dict)
    """What switches the feature on in the route's probe."""
    name: str = ""
    task: Literal["", "media"] = ""
    less: Changes = dataclasses.field(default_factory=dict)
    """What takes the feature out again, or some of it. The prompt must get shorter for that."""

    @property
    def shape(self) -> Route:
        return ROUTES[self.route]

    @property
    def config(self) -> Config:
        return Config(task=self.task or ("pooling" if self.route in POOLING else "chat"))

    def also(self, legal: Changes) -> Entry:
        return dataclasses.replace(self, legal={**self.legal, **legal})

    def body(self, engine: Subject, changes: Changes | None = None) -> dict[str, Any]:
        body = copy.deepcopy(dict(self.shape.probe))
        for path, value in (*self.legal.items(), *(changes or {}).items()):
            _put(body, path, _resolved(value, engine))
        return body

    def request(self, engine: Subject, changes: Changes | None = None) -> Request:
        body, texts = self.body(engine, changes), list[str]()

        def placeholder(value: Verbatim) -> str:
            texts.append(value.text)
            return "\0verbatim"

        text = json.dumps(body, default=placeholder)
        for each in texts:
            text = text.replace(json.dumps("\0verbatim"), each, 1)
        if len(text) > MOST_BYTES:
            raise Unsupported(f"the kit sends no body of more than {MOST_BYTES >> 20} MiB")
        costly = any(isinstance(each, Costly) for each in (changes or {}).values())
        # Depth takes many bytes, and no time.
        costly |= len(text) - sum(map(len, texts)) > _QUICK_BYTES
        if texts:
            return Request(f"{{{MODEL}, {text[1:]}", form="raw", route=self.route, costly=costly)
        return Request("", body, "json", route=self.route, costly=costly)

    def controls(self, engine: Subject, ordinary: Sequence[Changes] = ()) -> list[Send]:
        """They do not hold back the case: a feature that is refused must still do no harm."""
        lesser = [Send(self.request(engine, self.less), "control")] if self.less else []
        evidence = [has_result(), *map(has_a_longer_prompt, lesser)]
        if self.name in engine.described.unclaimed:
            evidence.append(is_not_claimed(self.name))
        about = {self.name or self.route: self.words("an ordinary request")}
        legal = Send(self.request(engine), "control", evidence=evidence, about=about)
        others = (Send(self.request(engine, each), "ordinary") for each in ordinary or [{}])
        return [engine.plain(), *lesser, legal, *others]

    def words(self, what: str) -> Words:
        return Words(f"{what} on {self.route}{f' ({self.name})' * bool(self.name)}")

    def check(self, name: str, plan: Callable[..., Plan], *arguments: Any) -> Check:
        requirement, _, rest = name.partition(".")
        return check_of(
            dotted(requirement, self.route, self.name, rest),
            plan,
            *arguments,
            config=self.config,
            needs=[Capability.ROUTES],
            expectation=_class_of(name),
        )

    def case(
        self,
        name: str,
        request: Callable[[Subject], Request],
        about: Changes,
        ordinary: Callable[[Subject], Sequence[Changes]] = lambda _: (),
    ) -> Check:
        def plan(engine: Subject) -> Scenario:
            role, suspect = _class_of(name), _resolved(about, engine)
            evidence = [has_result()] * (role == "valid")
            case = Send(request(engine), role, evidence=evidence, about=suspect)
            return Scenario([*self.controls(engine, ordinary(engine)), case])

        return self.check(name, plan)

    def each(self, name: str, table: Mapping[str, Any], *places: str) -> Iterator[Check]:
        """`name` is a requirement and a dimension. With no `places`, each row holds `Changes`."""
        dimension = name.partition(".")[2]

        def one(label: str, value: Any) -> Check:
            changes = dict.fromkeys(places, value) if places else value
            optional = [it for it in changes if it in FIELDS and it not in self.shape.probe]
            return self.case(
                dotted(name, label),
                lambda engine: self.request(engine, changes),
                {dimension if places else "+".join(changes): self.words(f"{dimension} {label!r}")},
                lambda engine: [{it: FIELDS[it].harmless(engine)[0] for it in optional}],
            )

        return (one(*row) for row in table.items())


@rule
def has_result(answer: Answer) -> None:
    """A model may end at once, or call a tool and say nothing."""
    holds = answer.has_output or answer.reply.prompt_length
    expect(holds, "a reply with what was asked for", "an empty one")


@rule
def has_a_longer_prompt(answer: Answer, lesser: Answer) -> None:
    """Some servers pass over a field or a part that they do not know."""
    more, less = answer.reply.prompt_length, lesser.reply.prompt_length
    if more and less:
        expect(more > less, "the feature adds to the prompt", f"{more} tokens, and {less} without")


@rule
def is_not_claimed(answer: Answer, medium: str) -> None:
    raise Unsupported(f"the engine does not claim that its model takes any {medium}")


def _class_of(name: str) -> Expectation:
    return _CLASSES.get(name.partition(".")[0][-1], "either")


def _resolved(value: Any, engine: Subject) -> Any:
    """A copy, with each function of the engine called."""
    if isinstance(value, Costly):
        return _resolved(value.value, engine)
    if callable(value):
        return _resolved(value(engine), engine)
    if isinstance(value, dict):
        return {key: _resolved(each, engine) for key, each in value.items()}
    return [_resolved(each, engine) for each in value] if isinstance(value, list) else value


def _put(body: Any, path: str, value: Any) -> None:
    *parents, last = (int(each) if each.isdigit() else each for each in path.split("."))
    for parent in parents:
        body = body[parent] if isinstance(parent, int) else body.setdefault(parent, {})
    if value is not MISSING:
        body[last] = value
    elif isinstance(last, int) or last in body:
        del body[last]
