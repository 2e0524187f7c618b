"""The tiny models of the tasks "media" and "pooling": the engine's own, with random weights."""

from __future__ import annotations

from typing import Any

from ...contract import Request, Unsupported
from ...contract.routes import ROUTES
from ..weightless import model, vision
from .compat import models
from .options import Options

WIDTH = 64
NAMES = {
    "media": f"a tiny {vision.ARCHITECTURE}, which takes images and no sound or video",
    "pooling": f"a tiny {model.REAL_ARCHITECTURE}, converted to embed",
}
PLAIN = {
    "media": Request("hello", {"max_tokens": 1, "temperature": 0}),
    "pooling": Request("", dict(ROUTES["embeddings"].probe), "json", route="embeddings"),
}
REPLACED = {
    "worker": "the kit's TinyModelWorker, around the engine's runner",
    "device": "the CPU, with kernels in Triton's interpreter",
    "attention": "none in the language model",
    "tokenizer": "a made-up one",
    "weights": "random ones",
}

_WORKER = f"{__package__}.workers.tiny.TinyModelWorker"
_LLAMA: dict[str, Any] = {
    "hidden_size": WIDTH,
    "vocab_size": 384,
    "num_hidden_layers": 1,
    "dtype": "float32",
    "max_position_embeddings": model.CONTEXT_LENGTH,
    "tie_word_embeddings": True,  # It then repeats its last token, and so says what can be read.
}
_OF_ANOTHER_MODEL = {"tokenizer", "tokenizer_mode", "hf_overrides", "speculative_config"}
_INSTEAD = "serve a model of your own, and give the kit its URL"


def arguments(task: str, options: Options) -> dict[str, Any]:
    """Write the model, and return what the engine is to be started with."""
    _check_that_it_can_run(task, options)
    common: dict[str, Any] = {
        "load_format": "dummy",
        "worker_cls": _WORKER,
        "max_model_len": model.CONTEXT_LENGTH,
        "enable_prefix_caching": True,
    }
    if task == "media":
        models.want(vision.ARCHITECTURE)
        common["model"] = str(vision.write_model(**_LLAMA))
        tensors = dict.fromkeys(("enable_mm_embeds", "enable_prompt_embeds"), True)
        return common if options.frontend == "rust" else common | tensors  # It would not start.
    models.want(model.REAL_ARCHITECTURE)
    # The engine refuses `dimensions` for any model but a Matryoshka one.
    common["model"] = str(model.write_model(model.REAL_ARCHITECTURE, **_LLAMA, is_matryoshka=True))
    return {**common, "runner": "pooling", "convert": "embed", "enable_prompt_embeds": False}


def _check_that_it_can_run(task: str, options: Options) -> None:
    if options.platform == "own" or options.worker not in ("auto", "adapted"):
        raise Unsupported(
            f"the kit's model for {task} needs platform=stand-in and worker=auto; or {_INSTEAD}"
        )
    if given := sorted(_OF_ANOTHER_MODEL & options.engine_args.keys()):
        raise Unsupported(f"the kit's model for {task} does not go with {given[0]}; {_INSTEAD}")
