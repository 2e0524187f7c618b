"""Records what the engine's own grammar objects are handed, in whichever process they live."""

from __future__ import annotations

import functools
import inspect
import json
import operator
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ...contract import GrammarCall
from .shared import shared

_LOG = "grammar-calls"
_inside = threading.local()


def install(base: Any) -> None:
    """Watch every public method of every subclass of `base`, a fork's own among them."""
    log = os.open(shared(_LOG), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    watched = set()

    # When a grammar is made, not now: backends are imported late, and plugins patch them.
    def create(kind: type, *_: Any, **__: Any) -> object:
        if kind not in watched:
            watched.add(kind)
            for name in dir(kind):
                method = inspect.getattr_static(kind, name)
                if inspect.isfunction(method) and not name.startswith("_"):
                    setattr(kind, name, _watched(method, name, log))
        return object.__new__(kind)

    base.__new__ = staticmethod(create)


def take_calls() -> list[GrammarCall]:
    with shared(_LOG).open("r+") as log:
        lines = log.readlines()
        log.truncate(0)
    return [GrammarCall(*json.loads(line)) for line in lines if line.endswith("\n")]


def _watched(method: Callable[..., Any], name: str, log: int) -> Callable[..., Any]:
    names = list(inspect.signature(method).parameters)

    @functools.wraps(method)
    def watcher(*args: Any, **kwargs: Any) -> Any:
        if getattr(_inside, "grammar", False):  # One method of a grammar calling another.
            return method(*args, **kwargs)
        arguments = dict(zip(names, args, strict=False)) | kwargs
        if tokens := [token for each in arguments.items() for token in _token_ids(*each)]:
            os.write(log, json.dumps([name, tokens]).encode() + b"\n")
        _inside.grammar = True
        try:
            return method(*args, **kwargs)
        finally:
            _inside.grammar = False

    return watcher


def _token_ids(name: str, value: Any) -> Iterator[int]:
    """Any list of integers, or whatever else is named as tokens. Counts and masks are not IDs."""
    if "token" in name and not any(word in name for word in ("num", "count", "mask")):
        value = value.tolist() if hasattr(value, "tolist") else value
        value = [value] if isinstance(value, int) else value
    if isinstance(value, list | tuple):
        yield from (operator.index(each) for each in value if hasattr(each, "__index__"))
