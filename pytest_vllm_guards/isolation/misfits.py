"""Says in one line that the kit does not fit an engine. That is no fault of the engine's."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..checks.scenario import Misfit, Raised

_ADAPTERS = re.compile(r"/pytest_vllm_guards/targets/((?:vllm|sglang)/.*\.py)$")
_STANDARD_LIBRARY = re.compile(r"^<|/lib(64)?/python3[^/]*/(?!(site|dist)-packages/)")
_NOT_FOUND = ("AttributeError", "ImportError", "ModuleNotFoundError", "LookupError")
_OTHER_SIGNATURE = re.compile(r"\(\) (got|missing|takes) .*argument|abstract class")


def of_fields(fields: Collection[str]) -> Misfit:
    names = ",".join(sorted(fields))
    return Misfit(
        f"the engine sent the kit's stand-in {names}, which it does not know. What changes no "
        f"reply can be declared with --vllm-guards-option=harmless={names}"
    )


def of_exception(raised: Raised | None) -> Misfit | None:
    """If a built-in target looked for a part of the engine, and it was gone or had changed."""
    if raised is None:
        return None
    frames = [each for each in raised.frames if not _STANDARD_LIBRARY.search(each.path)]
    place = _ADAPTERS.search(frames[-1].path) if frames else None
    changed = raised.name == "TypeError" and _OTHER_SIGNATURE.search(raised.text)
    if place and (raised.name in _NOT_FOUND or changed):
        return Misfit(f"the kit does not fit this engine: {raised.text} (in the kit's {place[1]})")
    return None
