"""For the report: which parts were the engine's own, by what the witness saw."""

from __future__ import annotations

from . import plugins
from .options import Options
from .probes.witness import Facts

_KIT = f"{__package__}."


def ran_and_replaced(
    facts: Facts, options: Options, worker_kind: str, *, steered: bool
) -> tuple[dict[str, str], dict[str, str]]:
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


def _short(name: str) -> str:
    return f"the kit's {name.rpartition('.')[2]}" if name.startswith(_KIT) else name
