"""The options of the `sglang` target, checked before anything of the engine is imported."""

from __future__ import annotations

from ..weightless import options

_THE_KITS = frozenset(
    "model model_path json_model_override_args device load_format host port served_model_name "
    "api_key skip_tokenizer_init speculative_algorithm".split()
)


class Options(options.Options):
    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.engine_args.items()
        self.engine_args = {str(name).lstrip("-").replace("-", "_"): it for name, it in given}
        if taken := sorted(_THE_KITS & self.engine_args.keys()):
            raise ValueError(
                f"the kit sets {taken[0]} itself. A model folder goes in the option model; for "
                "a server with its own weights and device, give its URL and dialect=sglang"
            )
        refusal = "real weights need a URL as the target"
        self.model = options.model_source(self.model, refusal=refusal)
