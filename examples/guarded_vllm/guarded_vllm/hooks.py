"""How a guard gets into vLLM. A fork needs none of this: it edits the function that is named."""

from __future__ import annotations

import functools
import importlib.abc
import importlib.util
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor

Original = Callable[..., Any]
RequestCheck = Callable[[EngineCoreRequest, InputProcessor], None]

_request_checks: list[RequestCheck] = []


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Send calls of the function or method `owner.name` to `wrapper(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    static = isinstance(inspect.getattr_static(owner, name), staticmethod)
    setattr(owner, name, staticmethod(wrapped) if static else wrapped)


def check_requests(check: RequestCheck) -> None:
    """Run `check` at the end of `InputProcessor.process_inputs`.

    Every Python front end passes there. The request is complete, its parameters are its own copy,
    and nothing has registered it yet. So a check may change it, or raise `VLLMValidationError`.
    """
    if not _request_checks:
        wrap(InputProcessor, "process_inputs", _process_and_check)
    _request_checks.append(check)


def _process_and_check(
    process: Original, processor: InputProcessor, /, *args: Any, **kwargs: Any
) -> EngineCoreRequest:
    request = process(processor, *args, **kwargs)
    try:
        for check in _request_checks:
            check(request, processor)
    except VLLMValidationError:
        if request.mm_features:
            # The renderer believes that the core has these items, and would not send them again.
            hashes = [each.mm_hash or each.identifier for each in request.mm_features]
            processor.renderer.queue_mm_cache_invalidations(hashes)
        raise
    return request


def when_imported(name: str, patch: Callable[[ModuleType], None]) -> None:
    """For a module that few processes need, and that is slow to import."""
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        sys.meta_path.insert(0, _PatchingFinder(name, patch))


class _PatchingFinder(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        self._name, self._patch, self._searching = name, patch, False

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if fullname != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._searching = False
        if spec is not None:
            wrap(spec.loader, "exec_module", self._run_and_patch)
        return spec

    def _run_and_patch(self, run: Original, module: ModuleType) -> None:
        run(module)
        self._patch(module)
