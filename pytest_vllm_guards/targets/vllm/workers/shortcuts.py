"""Spares Triton's interpreter most of its time. No kernel computes anything else for it."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import triton.language as tl
from triton.runtime import interpreter


def install() -> None:
    # It checks each integer sum for overflow, and then drops the verdict unless it is debugging.
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=builder.options.debug)
    # It copies each argument to the host and back, and here they are on the host.
    interpreter.GridExecutor._init_args_hst = lambda _, args, kwargs: (args, kwargs)
    interpreter.GridExecutor._restore_args_dev = lambda *_: None
    _patch_the_language_once()
    _remember_types()


def _patch_the_language_once() -> None:
    """It patches and restores it at each call. No kernel is compiled here, so patches can stay."""
    patch_language, patched = interpreter._patch_lang, set()

    def at_most_once(function: Any) -> Any:
        if (module := function.__globals__["__name__"]) not in patched:
            patched.add(module)
            patch_language(function)
        return interpreter._LangPatchScope()

    interpreter._patch_lang = at_most_once


def _remember_types() -> None:
    """It works out the same few types and shapes again for each value."""
    look_up, make_tensor = interpreter._get_np_dtype, tl.tensor.__init__
    of_a_number = functools.cache(look_up)
    attributes: dict[str, dict[str, Any]] = {}

    def numpy_type(kind: Any) -> Any:
        return look_up(kind) if kind.scalar.is_ptr() else of_a_number(kind.scalar)

    def copy_tensor(tensor: Any, handle: Any, kind: Any) -> None:
        if kind.name not in attributes:
            make_tensor(tensor, None, kind)
            attributes[kind.name] = dict(vars(tensor))
        vars(tensor).update(attributes[kind.name], handle=handle)

    blocks: dict[tuple[str, str], Any] = {}

    def with_element(block: Any, element: Any) -> Any:
        if (key := (block.name, element.name)) not in blocks:
            blocks[key] = tl.block_type(element, block.shape)
        return blocks[key]

    interpreter._get_np_dtype, tl.tensor.__init__ = numpy_type, copy_tensor
    tl.block_type.with_element_ty = with_element
