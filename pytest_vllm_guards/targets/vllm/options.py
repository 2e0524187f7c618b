"""The options of the `vllm` target, checked before anything of the engine is imported."""

from __future__ import annotations

import dataclasses

from ..weightless import options

_WORKER = rf"auto|scripted|adapted|own|{options.NAME}(\.{options.NAME})+"


@dataclasses.dataclass
class Options(options.Options):
    frontend: str = "offline"
    package: str = "vllm"
    platform: str = "auto"
    """`prepare` replaces "auto" with what it stands for."""
    worker: str = "auto"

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
        if "model" in self.engine_args and self.model is not None:
            raise ValueError("give the model once: as the option model, or in engine_args")
        given = self.engine_args.pop("model", self.model)
        refusal = "" if self.own_worker else "a hub name needs worker=own"
        self.model = options.model_source(given, refusal=refusal)
