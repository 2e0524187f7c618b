"""The options of the `vllm` target, checked before anything of the engine is imported."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ..weightless.options import field_names, model_source, module_names, parser_patterns, parts_of

_WORKERS = ("auto", "scripted", "adapted", "own")
_WORKERS_IN_WORDS = f"{', '.join(_WORKERS)} or module.Class"


@dataclasses.dataclass
class Options:
    package: str
    platform: str
    preload: Sequence[str]
    worker: str
    model: Any
    engine_args: Any
    frontend: str
    parsers: Any = ()
    harmless: Any = ()

    def __post_init__(self) -> None:
        for name, legal, wanted in (
            ("engine_args", isinstance(self.engine_args, Mapping | None), "a JSON object"),
            ("frontend", self.frontend in ("offline", "python", "rust"), "offline, python or rust"),
            ("package", parts_of(self.package) == 1, "a name to import, such as aphrodite"),
            ("platform", self.platform in ("auto", "own", "stand-in"), "auto, own or stand-in"),
            ("worker", self.worker in _WORKERS or parts_of(self.worker) > 1, _WORKERS_IN_WORDS),
        ):
            if not legal:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")
        self.own_worker = self.worker == "own"
        self.engine_args = dict(self.engine_args or {})
        if "worker_cls" in self.engine_args and not self.own_worker:
            raise ValueError("engine_args may hold worker_cls only with worker=own")
        if "model" in self.engine_args and self.model is not None:
            raise ValueError("give the model once: as the option model, or in engine_args")
        refusal = "" if self.own_worker else "a hub name needs worker=own"
        self.model = model_source(self.engine_args.pop("model", self.model), refusal=refusal)
        self.preload = module_names(self.preload)
        self.parsers = parser_patterns(self.parsers)
        self.harmless = field_names(self.harmless)
