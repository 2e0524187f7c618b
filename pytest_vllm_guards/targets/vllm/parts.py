"""For the report: which parts were the engine's own, by what the witness saw."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import plugins, tiny_models
from .options import Options
from .probes.witness import Facts

Parts = tuple[dict[str, str], dict[str, str]]
"""Those that ran, and those that were replaced."""

_KIT = f"{__package__}."


def ran_and_replaced(facts: Facts, options: Options, worker_kind: str, steered: bool) -> Parts:
    older = ", with the older model runner" if facts.older_runner else ""
    ran = {
        "scheduler": facts.scheduler,
        "runner": facts.runner,
        "admission": facts.admission,
        "speculation": facts.speculation + older if facts.speculation else "",
        "plugins": ", ".join(plugins.versions()),
        "preloaded": ", ".join(options.preload),
        "tokenizer": facts.tokenizer if options.model else "",
    }
    replaced = {}
    if facts.platform.startswith(_KIT):
        replaced["platform"] = f"{_short(facts.platform)}, with no device"
    else:
        ran["platform"] = facts.platform

    if worker_kind == "scripted":
        replaced["worker"] = f"{_short(facts.worker)}: scripted tokens, drafts and routing rows"
        replaced["worker, when stepped"] = "the kit's OracleWorker: a model of hashes"
    elif worker_kind == "adapted":
        replaced["worker"] = f"{_short(facts.worker)}, around the engine's runner"
        replaced["device"] = "the CPU, with kernels in Triton's interpreter"
    else:
        (replaced if facts.worker.startswith(_KIT) else ran)["worker"] = _short(facts.worker)
        ran["device"] = facts.device
        if steered:
            replaced["logits"] = "where a check sets them, less those that the model masks"

    if worker_kind != "own" or facts.model.startswith(_KIT):
        replaced["model"] = "a stand-in with no weights"
    else:
        ran["model"] = ", ".join(filter(None, [options.model, facts.model])) or "not seen"
        if facts.random_weights:
            replaced["weights"] = "random ones"
    return {part: name for part, name in ran.items() if name}, replaced


def for_a_task(task: str, options: Options, arguments: Mapping[str, Any], usual: Parts) -> Parts:
    parsers = {"tool parser": "tool_call_parser", "reasoning parser": "reasoning_parser"}
    ran = {part: arguments[name] for part, name in parsers.items() if arguments.get(name)}
    replaced = {}
    if task in tiny_models.PLAIN:
        ran["model"], replaced = tiny_models.NAMES[task], tiny_models.REPLACED
    elif not options.model and "tokenizer" not in options.engine_args:
        replaced["tokenizer"] = "a made-up one, with the markers of calls and reasoning"
        if "chat_template" not in options.engine_args:
            replaced["chat template"] = "the kit's"
    return (
        {part: name for part, name in usual[0].items() if part not in replaced} | ran,
        {part: name for part, name in usual[1].items() if part not in ran} | replaced,
    )


def _short(name: str) -> str:
    return f"the kit's {name.rpartition('.')[2]}" if name.startswith(_KIT) else name
