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
    listed = given if isinstance(given, list) else [given]
    if listed[2:] or not all(isinstance(each, Mapping) for each in listed):
        raise ValueError(
            "connector must be a JSON object, as for --kv-transfer-config, "
            "or a list of the prefiller's and the decoder's"
        )
    if not all(options.matches(".+", each.get("kv_connector")) for each in listed):
        raise ValueError("connector must name its class in kv_connector")
    roles = [each.get("kv_role") for each in listed]
    if not all(each in _ROLES for each in roles):
        raise ValueError(f"connector must have a kv_role, one of {', '.join(_ROLES)}")
    if roles in (["kv_producer"], ["kv_consumer"]):
        return [{**listed[0], "kv_role": role, "engine_id": None} for role in _ROLES[1:]]
    if roles[:1] == ["kv_consumer"] or roles[1:] == ["kv_producer"]:
        raise ValueError("connector must list the prefiller first, and the decoder second")
    return [dict(each) for each in listed]
