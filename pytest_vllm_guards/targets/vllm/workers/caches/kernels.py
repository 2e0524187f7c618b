"""Runs the source of a Triton kernel as plain Python, for a batch of one request.

That is a hundred times as fast as Triton's interpreter, and enough for kernels that only decide.
"""

from __future__ import annotations

import inspect
import itertools
import types
from collections.abc import Callable, Mapping
from typing import Any

import torch


class _Pointer:
    def __init__(self, values: Any, offset: int = 0) -> None:
        self.values, self.offset = values, offset

    def __add__(self, more: int) -> _Pointer:
        return _Pointer(self.values, self.offset + more)


class _Language:
    """In place of `triton.language`. A block has one element.

    Only a condition's lowest bit counts, as Python's `~True` is -2.
    """

    program: tuple[int, ...] = ()
    maximum, minimum = staticmethod(max), staticmethod(min)

    def program_id(self, axis: int) -> int:
        return self.program[axis]

    def cdiv(self, one: int, other: int) -> int:
        return -(-one // other)

    def arange(self, start: int, stop: int) -> int:
        return start

    def load(self, pointer: _Pointer, mask: int = True, other: int = 0) -> int:
        return int(pointer.values[pointer.offset]) if mask & 1 else other

    def store(self, pointer: _Pointer, value: int, mask: int = True) -> None:
        if mask & 1:
            pointer.values[pointer.offset] = value

    def where(self, condition: int, one: int, other: int) -> int:
        return one if condition & 1 else other


class Kernel:
    """It is launched as the real one is. `replaced` stands in for functions that it calls."""

    def __init__(self, kernel: Any, replaced: Mapping[str, Callable[..., None]]) -> None:
        self._language = _Language()
        self._function = _plain(kernel, {**replaced, "tl": self._language})

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        def launch(*args: Any, **kwargs: Any) -> None:
            given = [_Pointer(it.numpy()) if isinstance(it, torch.Tensor) else it for it in args]
            for self._language.program in itertools.product(*map(range, grid[:2]), [0]):
                self._function(*given, **kwargs)

        return launch


def is_kernel(thing: object) -> bool:
    return type(thing).__module__.startswith("triton.") and inspect.isfunction(
        getattr(thing, "fn", None)
    )


def _plain(kernel: Any, replaced: Mapping[str, Any]) -> Callable[..., Any]:
    source = kernel.fn
    names = {**source.__globals__, **replaced}
    for name in source.__code__.co_names:
        if is_kernel(names.get(name)):
            names[name] = _plain(names[name], replaced)
    return types.FunctionType(source.__code__, names, argdefs=source.__defaults__)
