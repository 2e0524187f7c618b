"""Reads the runner's code, to see whether the stand-ins still take the place of the right parts.

If they do not, a sound fork would give wrong output, and get the blame.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection
from types import CodeType

from .fit import misfit


def names_in(kind: type, *methods: str, taking: str = "self") -> set[str]:
    """In these methods, and in those of the class that they call and that have that parameter."""
    found: set[str] = set()
    waiting = list(methods)
    while waiting:
        method = inspect.unwrap(getattr(kind, waiting.pop(), None))  # type: ignore[arg-type]
        if inspect.isfunction(method) and taking in method.__code__.co_varnames:
            waiting += (new := _names(method.__code__) - found)
            found |= new
    return found


def require_methods(kind: type, replaced: Collection[str]) -> None:
    """Under another name, one would run in place of the stand-in's."""
    if gone := [it for it in replaced if not it.startswith("_") and not hasattr(kind, it)]:
        raise misfit(f"its {kind.__name__} has no {', '.join(gone)}")


def require_no_new_hook(kind: type, known: Collection[str], runner: type) -> None:
    """The runner's steps may call only those methods of `kind` that the stand-in knows."""
    called = names_in(runner, "execute_model", "sample_tokens")
    if new := {it for it in called.intersection(vars(kind)) if it[0] != "_" and it not in known}:
        raise misfit(f"it now calls {', '.join(sorted(new))} of {kind.__name__}")


def _names(code: CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*map(_names, inner))
