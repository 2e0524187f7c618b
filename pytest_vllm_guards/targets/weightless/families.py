"""Made-up models of the families that an engine serves with code of their own."""

from __future__ import annotations

import importlib
import importlib.metadata
import itertools
import json
import string
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...support import bpe
from . import chat_model, model

HARMONY = "harmony"
_HARMONY_ROWS, _COMMONEST, _SPECIAL = 201_088, 16_000, range(199_998, 200_018)
_OF_HARMONY = """\
developer
assistant to=functions.find
functions
analysis
commentary json
final
Current date:
# Valid channels: analysis, commentary, final. Channel must be included for every message.
Calls to these tools must go to the commentary channel: 'functions'.
# Instructions

# Tools

## functions

namespace functions {

// a
type find = (_: {
}) => any;

} // namespace functions"""
_HARMONY_ENDS = ("<|return|>", "<|call|>", "<|endoftext|>")


def has_harmony() -> bool:
    """This build of the library holds its vocabulary. The other one would download it."""
    return any(importlib.metadata.distributions(name="oss-harmony"))


def write_harmony_model(architecture: str) -> Path:
    """Engines write and read Harmony in gpt-oss's own IDs, so the tokenizer must have those.

    All of them would take ten seconds a start. It has the commonest, and those of the format.
    """
    library = importlib.import_module("openai_harmony")
    encoding = library.load_harmony_encoding("HarmonyGptOss")
    system = library.Message.from_role_and_content(library.Role.SYSTEM, library.SystemContent.new())
    ids = {*range(_COMMONEST), *encoding.render(system), *encoding.encode(_OF_HARMONY)}
    special = {encoding.decode([each]): each for each in _SPECIAL}
    spell = encoding._inner.decode_bytes  # Its public methods give only text.
    # `tokenizers` keeps the ID of an added token only if the base vocabulary has it too.
    pieces = {bytes(spell([each])): each for each in sorted({*ids, *_SPECIAL})}
    folder = chat_model.write_chat_model(architecture, reasons=False)
    ends = [special[each] for each in _HARMONY_ENDS]
    _change(folder, "config", model_type="gpt_oss", vocab_size=_HARMONY_ROWS, eos_token_id=ends)
    _change(folder, "tokenizer_config", eos_token=_HARMONY_ENDS[0], pad_token=_HARMONY_ENDS[2])
    return model.write_files(folder, {"tokenizer.json": _of_whole_words(pieces, special)})


def write_deciding_model(architecture: str, settings: Mapping[str, Any]) -> Path:
    """Each label that a decision may be read from is one token."""
    folder = chat_model.write_chat_model(model.ARCHITECTURE, reasons=False)
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    capitals = string.ascii_uppercase
    pairs = [*map("".join, itertools.product(capitals, repeat=2))]
    words = ["yes", "no", *pairs, *(f" {each}" for each in (*capitals, *pairs))]
    pieces = bpe.ranks(range(256), capitals) | {it.encode(): n for n, it in enumerate(words, 256)}
    special = {each["content"]: n for n, each in enumerate(added, len(pieces))}
    end, rows = special["<|end|>"], len(pieces) + len(special)
    ids = {"vocab_size": rows, "bos_token_id": end, "eos_token_id": end}
    _change(folder, "config", architectures=[architecture], **ids, **settings)
    return model.write_files(folder, {"tokenizer.json": _of_whole_words(pieces, special)})


def _of_whole_words(pieces: Mapping[bytes, int], special: Mapping[str, int]) -> dict[str, Any]:
    """With no merges it loads quickly. A word is one token, or else a token for each byte."""
    document = bpe.document(pieces, special, special)
    document["model"] |= {"merges": [], "ignore_merges": True}
    return document


def _change(folder: Path, name: str, **settings: Any) -> None:
    file = folder / f"{name}.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
