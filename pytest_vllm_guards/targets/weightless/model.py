"""A model folder with a config and a tokenizer, and no weights.

The tokenizer has added tokens, the model has rows beyond its end, and holes are to be had, so that
a mask made from a count, or from the base vocabulary alone, is seen to be wrong.
"""

from __future__ import annotations

import itertools
import json
import string
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...contract import Config
from ...support import bpe

ARCHITECTURE = "VllmGuardsStandInForCausalLM"
REAL_ARCHITECTURE = "LlamaForCausalLM"  # The one that an engine's own worker is likeliest to have.
CONTEXT_LENGTH = 256

_BASE_TOKENS = 296
_SPARE_ROWS = 88
_HOLES = (260, 270, 271, 272)
_END, _LAST_WORD = "<|end|>", "zqzq"
_SPECIAL = ("<|tool|>", _END)
_ADDED = (*_SPECIAL, "<note>")
# The template makes a chat prompt longer than its message, and merges make a text shorter.
_CHAT_TEMPLATE = "{% for m in messages %}[{{ m['content'] }}]{% endfor %}>>"
_DENSE = {"model_type": "llama", "hidden_size": 64, "dtype": "float32"}
_EXPERTS = {**_DENSE, "model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2}
_REAL = {
    "model_type": "llama",
    "hidden_size": 128,  # Attention kernels take only some head sizes, and 64 is the commonest.
    "max_position_embeddings": 2 * CONTEXT_LENGTH,  # Some devices pad prompts to whole blocks.
    "dtype": "float16",
}


def for_config(architecture: str, config: Config, *, full: bool = False) -> Path:
    """Experts only where needed: some releases of vLLM give them another runner."""
    sizes: dict[str, Any] = {"holes": config.holes, "size": config.vocab_size}
    return write_model(
        architecture, narrow=config.narrow, full=full, experts=config.routing, **sizes
    )


def write_model(
    architecture: str,
    *,
    holes: bool = False,
    size: int | None = None,
    narrow: bool = False,
    full: bool = False,
    experts: bool = True,
    special: Sequence[str] = (),
    markers: Sequence[str] = (),
    template: str = _CHAT_TEMPLATE,
    **settings: Any,
) -> Path:
    """Returns a new folder. `settings` go over those of the model's configuration.

    Holes are optional because llguidance cannot load a tokenizer that has them.
    `special` and `markers` are more added tokens. Only the first are dropped from a reply.
    If `full`, each row has a token, and the last is a word, as in many real models. An engine that
    looks up -1 in a grammar's mask then finds it allowed, and is not saved by a spare row.
    """
    count = size or _BASE_TOKENS
    rows = count + len(special) + len(markers) + _SPARE_ROWS
    if full:
        markers = [*markers, *(f"<{n}>" for n in range(_SPARE_ROWS - len(_ADDED) - 1)), _LAST_WORD]
    # `tokenizers` numbers added tokens from the base vocabulary's count, whatever the file says.
    added = {text: number for number, text in enumerate((*_ADDED, *special, *markers), count)}
    taken = {*added.values(), *(_HOLES if holes else ())}
    ids = itertools.islice((n for n in itertools.count() if n not in taken), count)
    # Upper-case words only, so that a lower-case letter is always one token.
    tokenizer = bpe.document(bpe.ranks(ids, string.ascii_uppercase), added, (*_SPECIAL, *special))
    if size:  # A plain BPE takes a fast path in vLLM's Rust front end, hiding what others cost.
        words = {"type": "WordLevel", "vocab": tokenizer["model"]["vocab"], "unk_token": "?"}
        tokenizer |= {"pre_tokenizer": {"type": "Whitespace"}, "model": words}
        del tokenizer["decoder"]
    end = added[_END]
    stand_in = _EXPERTS if experts else _DENSE
    files = {
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": _END,
            "pad_token": _END,
            "chat_template": template,
        },
        "config.json": {
            "architectures": [architecture],
            "vocab_size": end + 1 if narrow else rows,
            "intermediate_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "max_position_embeddings": CONTEXT_LENGTH,
            "bos_token_id": end,
            "eos_token_id": end,
            **(stand_in if architecture == ARCHITECTURE else _REAL),
            **settings,
        },
    }
    return write_files(Path(tempfile.mkdtemp()), files)


def write_files(folder: Path, files: Mapping[str, Any]) -> Path:
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def added_id(place: int) -> int:
    """The ID of the token at this place in `special` and `markers`, taken together."""
    return _BASE_TOKENS + len(_ADDED) + place


def tokenizer_file(folder: str) -> str:
    """Empty if the model's tokenizer is in another format."""
    file = Path(folder, "tokenizer.json")
    return str(file.resolve()) if file.is_file() else ""


def rows_of(folder: str) -> int:
    """The width of a model's logits, or 0 if its configuration does not say."""
    return int(_config_of(folder).get("vocab_size", 0))


def context_of(folder: str) -> int:
    return int(_config_of(folder).get("max_position_embeddings", CONTEXT_LENGTH))


def _config_of(folder: str) -> Any:
    files = [Path(folder, name) for name in ("config.json", "params.json")]
    config = json.loads(next(filter(Path.is_file, files)).read_bytes())
    return config.get("text_config") or config
