"""Lets vLLM's own Triton kernels run on the CPU. Their source is untouched.

Three gaps in Triton's interpreter are closed through its private API, so its version is pinned.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import interpreter


def close_gaps() -> None:
    # libdevice's functions return None here, and the Gumbel noise needs this one.
    libdevice.log1p = lambda x: _tensor(np.log1p(x.handle.data), x.handle.dtype, x.type)
    store = interpreter.InterpreterBuilder.create_masked_store

    # `&` of a scalar and a block of booleans gives integers here, as in the grammar's kernel.
    def store_with_boolean_mask(
        builder: Any, places: Any, value: Any, mask: Any, *more: Any
    ) -> Any:
        boolean = interpreter.TensorHandle(mask.data.astype(bool), tl.int1)
        return store(builder, places, value, boolean, *more)

    interpreter.InterpreterBuilder.create_masked_store = store_with_boolean_mask
    patch_language = interpreter._patch_lang_core

    # `tl.range` yields Python integers here, and the top-k kernel calls `.to` on them.
    def with_typed_range(language: Any, scope: Any) -> None:
        patch_language(language, scope)
        plain_range = language.range

        def typed_range(*args: Any, **kwargs: Any) -> Iterator[Any]:
            for index in plain_range(*args, **kwargs):
                yield _tensor(np.array([index], np.int32), tl.int32, tl.int32)

        scope.set_attr(language, "range", typed_range)

    interpreter._patch_lang_core = with_typed_range


def _tensor(data: Any, element: Any, kind: Any) -> Any:
    return tl.tensor(interpreter.TensorHandle(data, element), kind)
