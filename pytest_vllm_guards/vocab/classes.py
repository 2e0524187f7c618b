"""The tokenizer classes of transformers whose code the kit knows, and the tokens that each adds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .declared import Declared
from .tokens import BaseFormat


class TokenizerClass(NamedTuple):
    names: tuple[str, ...]
    model_types: tuple[str, ...]
    """The models that get it when their files name no class."""
    reads: BaseFormat
    special: Mapping[str, str]
    """Its special tokens, unless the files name others."""
    extra_ids: int = 0
    """How many tokens `<extra_id_N>` follow the pieces, unless the files give another number."""


_ENDS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
_CLASSES = (
    TokenizerClass(
        ("LlamaTokenizer",), ("llama", "mistral", "mixtral"), "SentencePiece model", _ENDS
    ),
    TokenizerClass(
        ("T5Tokenizer",),
        ("t5",),
        "SentencePiece model",
        {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
        extra_ids=100,
    ),
    TokenizerClass(
        ("GPT2Tokenizer", "CodeGenTokenizer"),
        ("gpt2", "gptj", "gpt_neo", "codegen"),
        "vocab.json",
        dict.fromkeys(_ENDS, "<|endoftext|>"),
    ),
    TokenizerClass(
        ("RobertaTokenizer", "BartTokenizer"),
        ("roberta", "bart"),
        "vocab.json",
        {**_ENDS, "pad_token": "<pad>", "mask_token": "<mask>"},
    ),
)


def known_class(declared: Declared, base_format: BaseFormat | None) -> TokenizerClass | None:
    if declared.own_code:
        return None
    name = declared.tokenizer_class.removesuffix("Fast")
    for each in _CLASSES:
        is_chosen = name in each.names if name else declared.model_type in each.model_types
        if is_chosen and each.reads == base_format:
            return each
    return None
