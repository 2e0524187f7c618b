"""The cases of a route: its legal body, and that body with one thing changed."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

from pytest_vllm_guards.checks.scenario import Words
from pytest_vllm_guards.contract import Config, Request, Unsupported
from pytest_vllm_guards.contract.routes import MODEL, POOLING, ROUTES, Route

from .fields import FIELDS
from .subject import Subject
from .suite import Row, Rows, dotted

MOST_BYTES = 8 * 2**20
MISSING = ...
"""As a value, it takes its field out."""
Changes = Mapping[str, Any]
"""Values by their place in a body. A dot nests, and a value may be a function of the engine."""

_QUICK_BYTES = 2**18
_LONGEST_TITLE = 70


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
    room: int = 0
    """The tokens that an everyday use of the feature may add to the prompt."""

    @property
    def shape(self) -> Route:
        return ROUTES[self.route]

    @functools.cached_property
    def config(self) -> Config:
        return Config(task=self.task or ("pooling" if self.route in POOLING else "chat"))

    def also(self, legal: Changes) -> Entry:
        return dataclasses.replace(self, legal={**self.legal, **legal})

    def body(self, engine: Subject, changes: Changes | None = None) -> dict[str, Any]:
        body: dict[str, Any] = resolved(self.shape.probe, engine)
        for path, value in (*self.legal.items(), *(changes or {}).items()):
            _put(body, path, resolved(value, engine))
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

    def row(self, label: str, **fields: Any) -> tuple[str, Variation]:
        name = dotted(self.route, self.name, label)
        return name, Variation(entry=self, config=self.config, **fields)

    def each(
        self, dimension: str, table: Mapping[str, Any], *places: str, everyday: Collection[str] = ()
    ) -> Rows[Variation]:
        """Each value goes into the `places`. With none, each is `Changes`.

        `everyday` holds the labels of those that ordinary clients send, which are `valid`.
        """

        def one(label: str, value: Any) -> tuple[str, Variation]:
            changes = dict.fromkeys(places, value) if places else value
            optional = [it for it in changes if it in FIELDS and it not in self.shape.probe]
            key = dimension if places else "+".join(changes)

            def ordinary(engine: Subject) -> list[Changes]:
                return [{it: FIELDS[it].harmless(engine)[0] for it in optional}]

            return self.row(
                dotted(dimension, label),
                request=lambda engine: self.request(engine, changes),
                about={key: lambda _: in_words(changes, f"{dimension}: {label}")},
                ordinary=ordinary,
                expectation="valid" if label in everyday else None,
            )

        return (one(*row) for row in table.items())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Variation(Row):
    entry: Entry
    request: Callable[[Subject], Request]
    about: Changes
    ordinary: Callable[[Subject], Sequence[Changes]] = lambda _: [{}]
    """The same change, made harmless. To refuse a suspect one counts only if this is served."""
    optional: bool = False
    """A server may lack the field. A `valid` case then counts only so, too."""


def in_words(changes: Changes, kind: str) -> Words:
    """For a finding's title: the changes themselves, or if they are long, where and what kind."""
    if not changes:
        return Words("an ordinary request")
    plain = {at: it.value if isinstance(it, Costly) else it for at, it in changes.items()}
    try:
        said = " with ".join(
            f"no {place}" if value is MISSING else f"{place}={json.dumps(value)}"
            for place, value in plain.items()
        )
    except TypeError:  # It is made only when it is sent.
        said = ""
    if not said or len(said) > _LONGEST_TITLE:
        fields = dict.fromkeys(map(field_of, changes))
        inner = (it for it in fields if not any(each.startswith(f"{it}.") for each in fields))
        said = f"{' with '.join(inner)} ({kind.replace('-', ' ')})"
    return Words(said)


def field_of(place: str) -> str:
    """The items of a list are read by the same code, so their faults are one."""
    return ".".join(each for each in place.split(".") if not each.isdigit())


def resolved(value: Any, engine: Subject) -> Any:
    """A copy, with each function of the engine called."""
    if isinstance(value, Costly):
        return resolved(value.value, engine)
    if callable(value):
        return resolved(value(engine), engine)
    if isinstance(value, dict):
        return {key: resolved(each, engine) for key, each in value.items()}
    return [resolved(each, engine) for each in value] if isinstance(value, list) else value


def _put(body: Any, path: str, value: Any) -> None:
    *parents, last = (int(each) if each.isdigit() else each for each in path.split("."))
    for parent in parents:
        body = body[parent] if isinstance(parent, int) else body.setdefault(parent, {})
    if value is not MISSING:
        body[last] = value
    elif isinstance(last, int) or last in body:
        del body[last]
