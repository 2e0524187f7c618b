"""Text Generation Inference."""

from ....contract.routes import kinds
from .base import Dialect
from .openai import COMPANIONS, NAMES

TGI = Dialect(
    fields=kinds(
        length="max_tokens",
        integer="seed",
        float="temperature top_p frequency_penalty repetition_penalty",
        texts="stop prompts",
        constraint="tool_schema",
    ),
    names=NAMES,
    companions=COMPANIONS,
    also_legal={"top_p": [1]},  # It takes only what lies between 0 and 1.
    about=["/info"],
)
