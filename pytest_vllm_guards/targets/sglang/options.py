"""The options of the `sglang` target, checked before anything of the engine is imported."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..weightless.options import field_names, model_source, module_names, parser_patterns

_THE_KITS = frozenset(
    "model model_path json_model_override_args device load_format host port served_model_name "
    "api_key skip_tokenizer_init speculative_algorithm".split()
)


@dataclasses.dataclass
class Options:
    engine_args: Any
    model: Any
    parsers: Any
    preload: Any
    harmless: Any = ()

    def __post_init__(self) -> None:
        if not isinstance(self.engine_args, Mapping | None):
            raise ValueError(f"engine_args must be a JSON object, not {self.engine_args!r}")
        given = self.engine_args or {}
        self.engine_args = {str(k).lstrip("-").replace("-", "_"): v for k, v in given.items()}
        if taken := sorted(_THE_KITS & self.engine_args.keys()):
            raise ValueError(
                f"the kit sets {taken[0]} itself. A model folder goes in the option model; for "
                "a server with its own weights and device, give its URL and dialect=sglang"
            )
        self.model = model_source(self.model, refusal="real weights need a URL as the target")
        self.parsers, self.preload = parser_patterns(self.parsers), module_names(self.preload)
        self.harmless = field_names(self.harmless)
