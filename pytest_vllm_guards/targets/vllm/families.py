"""The families of model that vLLM serves with code of their own, and how to start as one."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..weightless import chat_model, families, model
from . import worker_choice
from .compat import release
from .options import Options

_NO_PARSERS = dict.fromkeys([*chat_model.PARSER_ARGUMENTS.values(), "enable_auto_tool_choice"])
_HARMONY_PARSERS = {
    "tool_call_parser": "openai",
    "reasoning_parser": "openai_gptoss",
    "enable_auto_tool_choice": True,
}
_SLOTS = {
    "attention": {"full_attention": "block_bidirectional", "linear_attention": "causal"},
    "readout": "slot_lm",
}
_DECIDING: dict[str, tuple[str, dict[str, Any]]] = {
    "decisions": ("Qwen3ForCausalLM", {}),
    "decisions.liquid": ("Lfm2VlForConditionalGeneration", {}),
    "decisions.knowline": ("Qwen3_5ForConditionalGeneration", {"knowline_config": {}}),
    "decisions.slots": ("Qwen3_5ForSlotDecision", {"modeling_overrides": _SLOTS}),
}
"""The architecture and the settings by which vLLM picks its way to read a decision."""


def offered(options: Options) -> list[str]:
    """The kit must make up the model, and the Python server must serve it."""
    is_made_up = options.model is None and "tokenizer" not in options.engine_args
    if not (is_made_up and worker_choice.can_script(options)) or options.frontend == "rust":
        return []
    names = [families.HARMONY] if families.has_harmony() else []
    # To import it would take every run's time.
    home = Path(release.module().__file__).parent / "entrypoints/openai/decisions"
    known = "".join(each.read_text() for each in home.glob("*.py"))
    for name, (architecture, settings) in _DECIDING.items():
        if all(each in known for each in (architecture, *settings)):
            names.append(name)
    return names


def arguments(family: str) -> dict[str, Any]:
    if family == families.HARMONY:
        return {**_HARMONY_PARSERS, "model": str(families.write_harmony_model(model.ARCHITECTURE))}
    from .workers.stand_in import StandInModel

    architecture, settings = _DECIDING[family]
    release.module().ModelRegistry.register_model(architecture, StandInModel)
    return {**_NO_PARSERS, "model": str(families.write_deciding_model(architecture, settings))}
