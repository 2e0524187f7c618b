"""A LLaVA folder with a config, a tokenizer and a processor, and no weights."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from . import model

ARCHITECTURE = "LlavaForConditionalGeneration"

_PLACEHOLDER = "<image>"
_SIDE, _PATCH = 42, 14  # An image takes nine tokens, so a request can hold many.
_FEATURES = {"vision_feature_select_strategy": "default"}
_CHAT_TEMPLATE = (
    "{% for m in messages %}[{% for part in m['content'] %}"
    f"{{{{ '{_PLACEHOLDER}' if part['type'] == 'image' else part['text'] }}}}"
    "{% endfor %}]{% endfor %}>>"
)
_TOWER = {
    "model_type": "clip_vision_model",
    "image_size": _SIDE,
    "patch_size": _PATCH,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}


def write_model(**text_settings: Any) -> Path:
    """Its language model is that of `model.write_model`, with these settings changed."""
    folder = model.write_model(
        model.REAL_ARCHITECTURE, special=[_PLACEHOLDER], template=_CHAT_TEMPLATE, **text_settings
    )
    text = json.loads((folder / "config.json").read_text())
    files = {
        "config.json": {
            "architectures": [ARCHITECTURE],
            "model_type": "llava",
            "dtype": text["dtype"],
            "image_token_index": model.added_id(0),
            "text_config": text,
            "vision_config": _TOWER,
            **_FEATURES,
        },
        "processor_config.json": {
            "processor_class": "LlavaProcessor",
            "image_token": _PLACEHOLDER,
            "patch_size": _PATCH,
            "num_additional_image_tokens": 1,
            **_FEATURES,
        },
        "preprocessor_config.json": {
            "processor_class": "LlavaProcessor",
            "image_processor_type": "CLIPImageProcessor",
            "size": {"shortest_edge": _SIDE},
            "crop_size": {"height": _SIDE, "width": _SIDE},
        },
    }
    return model.write_files(folder, files)
