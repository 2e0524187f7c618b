"""A search over whole requests: several fields at once, most of them with plausible values."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any

from hypothesis import strategies as st

from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.checks.search import Search
from pytest_vllm_guards.contract import Unsupported

from .fields import Field, fields_of, may_be_slow
from .kinds import KINDS
from .subject import Subject, single

EXAMPLES_EACH = 5  # For each example of the user's budget: a request costs far less than a restart.
_LONGEST_VALUE = 2000  # As JSON, so that a finding fits in a command.
_CONSTRAINTS: dict[str, list[Any]] = {
    "regex": ["[ab]{3}", "a*", "(ab|c)?d"],
    "choice": [["ab", "ba"], ["a"]],
    "json_schema": ['{"type": "boolean"}', '{"type": "array", "maxItems": 1}'],
}


def search(engine: Subject) -> Search:
    fields = {k: v for k, v in fields_of(engine).items() if "+" not in k and KINDS[v.kind]}
    values = {name: _values(engine, field) for name, field in fields.items()}
    values |= {k: st.sampled_from(v) for k, v in _CONSTRAINTS.items() if engine.knows(k)}
    seeded = {"seed": 0} if engine.knows("seed") else {}  # So that a finding repeats.

    def scenario(params: Mapping[str, Any]) -> Scenario:
        request = engine.request(**{"temperature": 1.0, **seeded, **params})
        slow = any(may_be_slow(engine, k, fields[k], v) for k, v in params.items() if k in fields)
        # With no ordinary request, only an example that is served counts for the search.
        request = dataclasses.replace(request, costly=slow)
        sampled = Send(engine.request(temperature=1.0, **seeded), "control")
        return single(engine, request, "either", [], controls=[sampled])

    names = st.lists(st.sampled_from(list(values)), min_size=1, max_size=6, unique=True)
    chosen = names.flatmap(lambda some: st.fixed_dictionaries({n: values[n] for n in some}))
    return Search(chosen, scenario, EXAMPLES_EACH, replayable=True)


def _values(engine: Subject, field: Field) -> st.SearchStrategy[Any]:
    """Mostly plausible ones, because the first value that is refused hides all the others."""
    edge_values = []
    for value in KINDS[field.kind]:
        with contextlib.suppress(Unsupported):
            if not value.label.startswith(("size-", "vocabulary")):
                edge_values.append(value.at(engine))
    short = [each for each in edge_values if len(json.dumps(each)) <= _LONGEST_VALUE]
    plausible = _PLAUSIBLE[field.kind](st.integers(0, (engine.described.vocab_size or 256) - 1))
    wild = st.sampled_from(short) | _WILD.get(field.kind, st.nothing())
    return st.integers(0, 7).flatmap(lambda roll: wild if roll == 7 else plausible)


_WORDS = st.text("ab z\n", min_size=1, max_size=4)
_PLAUSIBLE: dict[str, Callable[[st.SearchStrategy[int]], st.SearchStrategy[Any]]] = {
    "token_id": lambda ids: ids,
    "token_ids": lambda ids: st.lists(ids, min_size=1, max_size=4),
    "token_map": lambda ids: st.dictionaries(ids.map(str), st.floats(-100, 100), max_size=4),
    "count": lambda _: st.integers(1, 4),
    "length": lambda _: st.integers(1, 4),
    "integer": lambda _: st.integers(0, 4),
    "float": lambda _: st.floats(0.125, 1),
    "boolean": lambda _: st.booleans(),
    "text": lambda _: _WORDS,
    "texts": lambda _: st.lists(_WORDS, min_size=1, max_size=3),
    "object": lambda _: st.just({}),
}
_WILD: dict[str, st.SearchStrategy[Any]] = {
    **dict.fromkeys(("token_id", "count", "length", "integer"), st.integers()),
    "float": st.floats(),
    "text": st.text(max_size=8),
}
