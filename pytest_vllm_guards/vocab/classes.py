"""The tokenizer classes of transformers whose code the kit knows, and the tokens that each adds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .declared import Declared
from .tokens import BaseFormat


class TokenizerClass(NamedTuple):
    reads: BaseFormat
    special: Mapping[str, str]
    """Its special tokens, unless the files name others."""
    extra_ids: int = 0
    """How many tokens `<extra_id_N>` follow the pieces, unless the files give another number."""


_ENDS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
_T5_ENDS = {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
_LLAMA = TokenizerClass("SentencePiece model", _ENDS)
_T5 = TokenizerClass("SentencePiece model", _T5_ENDS, extra_ids=100)
_GPT2 = TokenizerClass("vocab.json", dict.fromkeys(_ENDS, "<|endoftext|>"))
_ROBERTA = TokenizerClass("vocab.json", {**_ENDS, "pad_token": "<pad>", "mask_token": "<mask>"})
_BY_NAME = {
    "LlamaTokenizer": _LLAMA,
    "T5Tokenizer": _T5,
    **dict.fromkeys(("GPT2Tokenizer", "CodeGenTokenizer"), _GPT2),
    **dict.fromkeys(("RobertaTokenizer", "BartTokenizer"), _ROBERTA),
}
# For a model whose files name no class.
_BY_MODEL_TYPE = {
    **dict.fromkeys(("llama", "mistral", "mixtral"), _LLAMA),
    "t5": _T5,
    **dict.fromkeys(("gpt2", "gptj", "gpt_neo", "codegen"), _GPT2),
    **dict.fromkeys(("roberta", "bart"), _ROBERTA),
}


def known_class(declared: Declared, base_format: BaseFormat | None) -> TokenizerClass | None:
    name = declared.tokenizer_class.removesuffix("Fast")
    known = _BY_NAME.get(name) if name else _BY_MODEL_TYPE.get(declared.model_type)
    return known if known and known.reads == base_format and not declared.own_code else None
