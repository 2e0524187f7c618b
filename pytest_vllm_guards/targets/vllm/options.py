"""The options of the `vllm` target, checked before anything of the engine is imported."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..weightless import options

_WORKER = rf"auto|scripted|adapted|own|{options.NAME}(\.{options.NAME})+"
_ROLES = ("kv_both", "kv_producer", "kv_consumer")


@dataclasses.dataclass
class Options(options.Options):
    frontend: str = "offline"
    package: str = "vllm"
    platform: str = "auto"
    """`prepare` replaces "auto" with what it stands for."""
    worker: str = "auto"
    connector: Any = None
    """It ends as a list, with one value of `--kv-transfer-config` for each engine."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, pattern, wanted in (
            ("frontend", "offline|python|rust", "offline, python or rust"),
            ("package", options.NAME, "a name to import, such as aphrodite"),
            ("platform", "auto|own|stand-in", "auto, own or stand-in"),
            ("worker", _WORKER, "auto, scripted, adapted, own or module.Class"),
        ):
            if not options.matches(pattern, getattr(self, name)):
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")
        self.own_worker = self.worker == "own"
        if "worker_cls" in self.engine_args and not self.own_worker:
            raise ValueError("engine_args may hold worker_cls only with worker=own")
        if self.connector is None and not self.own_worker:
            self.connector = self.engine_args.get("kv_transfer_config")
        self.connector = [] if self.connector is None else _one_for_each_engine(self.connector)
        if "model" in self.engine_args and self.model is not None:
            raise ValueError("give the model once: as the option model, or in engine_args")
        given = self.engine_args.pop("model", self.model)
        refusal = "" if self.own_worker else "a hub name needs worker=own"
        self.model = options.model_source(given, refusal=refusal)


def _one_for_each_engine(given: Any) -> list[dict[str, Any]]:
    """No message repeats what was given, which may hold a secret."""
    is_pair = isinstance(given, list) and len(given) == 2
    for each in given if is_pair else [given]:
        if not isinstance(each, Mapping):
            raise ValueError(
                "connector must be a JSON object, as for --kv-transfer-config, "
                "or a list of the prefiller's and the decoder's"
            )
        if not options.matches(".+", each.get("kv_connector")):
            raise ValueError("connector must name its class in kv_connector")
        if each.get("kv_role") not in _ROLES:
            raise ValueError(f"connector must have a kv_role, one of {', '.join(_ROLES)}")
    if is_pair:
        if given[0]["kv_role"] == "kv_consumer" or given[1]["kv_role"] == "kv_producer":
            raise ValueError("connector must list the prefiller first, and the decoder second")
        return [dict(each) for each in given]
    if given["kv_role"] == "kv_both":
        return [dict(given)]
    return [{**given, "kv_role": role, "engine_id": None} for role in _ROLES[1:]]
