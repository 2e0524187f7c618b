"""Reads a request's fields from a server's OpenAPI document. Nothing else is fetched for it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

from ...contract.routes import USUAL_ROUTES
from ..fields import STRUCTURAL, kind_of
from .dialects import Dialect

MAX_FIELDS = 256
_MAX_DEPTH = 8
_MAX_ALTERNATIVES = 16
_WORD = re.compile(r"[\w.-]{1,40}\Z", re.ASCII)


def request_fields(document: Any, route: str) -> dict[str, str]:
    """By kind. The fields of a nested object are named with a dot."""
    kinds = ((it, kind_of(it, set(_types(document, of)))) for it, of in _fields(document, route))
    return dict(itertools.islice(((name, kind) for name, kind in kinds if kind), MAX_FIELDS))


def request_variants(document: Any, route: str) -> dict[str, list[str]]:
    """The words that each enumerated field takes."""
    found = {}
    for name, schema in itertools.islice(_fields(document, route), MAX_FIELDS):
        listed = (each.get("enum", [each.get("const")]) for each in _alternatives(document, schema))
        words = (it for each in listed if isinstance(each, list) for it in each)
        if some := list(dict.fromkeys(it for it in words if type(it) is str and _WORD.match(it))):
            found[name] = some[:_MAX_ALTERNATIVES]
    return found


def field_names(document: Any, route: str) -> set[str]:
    """The names of all fields at the top of a route's body, whatever their types."""
    return {name for name, _ in _properties(document, _body(document, route))}


def paths(document: Any) -> dict[str, str]:
    """Where the document has each of the kit's routes."""
    listed = ((name, it) for name, route in USUAL_ROUTES.items() for it in reversed(route.paths))
    return {name: path for name, path in listed if _at(document, "paths", path, "post")}


def routes_surface(document: Any) -> dict[str, Any]:
    """The part of a `Description` that is about whole bodies."""
    found = paths(document).items()
    fields = {name: request_fields(document, path) for name, path in found if name != "completions"}
    variants = {name: request_variants(document, path) for name, path in found}
    return {"route_fields": fields, "route_variants": variants}


def _fields(document: Any, route: str) -> Iterator[tuple[str, Any]]:
    for name, schema in _properties(document, _body(document, route)):
        if name not in STRUCTURAL:
            nested = {f"{name}.{inner}": each for inner, each in _properties(document, schema)}
            yield from (nested or {name: schema}).items()


def _body(document: Any, route: str) -> Any:
    content = _at(document, "paths", route, "post", "requestBody", "content")
    return _at(content, "application/json", "schema")


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _alternatives(document: Any, schema: Any) -> Iterator[dict[str, Any]]:
    """Bounded, because references may go round in a circle."""
    level = [schema]
    for _ in range(_MAX_DEPTH):
        below: list[Any] = []
        for each in (each for each in level if isinstance(each, dict)):
            yield each
            if str(each.get("$ref")).startswith("#/"):
                below.append(_at(document, *each["$ref"].split("/")[1:]))
            for key in ("anyOf", "oneOf", "allOf"):
                below += each[key] if isinstance(each.get(key), list) else []
        level = below[:_MAX_ALTERNATIVES]


def _properties(document: Any, schema: Any) -> Iterator[tuple[str, Any]]:
    for each in _alternatives(document, schema):
        if isinstance(each.get("properties"), dict):
            yield from list(each["properties"].items())[:MAX_FIELDS]


def _types(document: Any, schema: Any, *, nested: bool = False) -> Iterator[str]:
    for each in _alternatives(document, schema):
        named = each.get("type")
        for name in map(str, named if isinstance(named, list) else [named]):
            yield name
            if name == "array" and not nested:
                yield from (
                    f"{item}[]" for item in _types(document, each.get("items"), nested=True)
                )


def surface(document: Any, dialect: Dialect) -> dict[str, str]:
    """The dialect's fields, and whatever else the completions route takes."""
    spelled = set(dialect.names.values())
    listed = request_fields(document, "/v1/completions")
    return {**{k: kind for k, kind in listed.items() if k not in spelled}, **dialect.fields}
