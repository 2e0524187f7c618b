"""The made-up model that chats, with one of the awkward tokenizers in place of its own."""

from __future__ import annotations

import json
from pathlib import Path

from ...support import awkward
from . import chat_model, model

NO_PARSERS = dict.fromkeys(chat_model.PARSER_ARGUMENTS.values())
"""As arguments. A parser may take white space and special tokens out of the text."""


def write_awkward_model(architecture: str, kind: str) -> Path:
    folder = chat_model.write_chat_model(architecture, reasons=False)
    tokenizer = awkward.document(kind)
    ids = awkward.ids(tokenizer)
    config, settings = (
        json.loads((folder / name).read_text()) for name in ("config.json", "tokenizer_config.json")
    )
    config |= {
        "vocab_size": len(ids) + awkward.SPARE_ROWS,
        "bos_token_id": ids[awkward.BEGIN],
        "eos_token_id": ids[awkward.END],
    }
    special = [each["content"] for each in tokenizer["added_tokens"] if each["special"]]
    settings["additional_special_tokens"] = special  # `transformers` reads them from here.
    if tokenizer.get("post_processor"):  # As in Llama's, the template writes that token itself.
        template = "{{ bos_token }}" + settings["chat_template"]
        settings |= {"bos_token": awkward.BEGIN, "add_bos_token": True, "chat_template": template}
    files = {"tokenizer.json": tokenizer, "config.json": config, "tokenizer_config.json": settings}
    return model.write_files(folder, files)
