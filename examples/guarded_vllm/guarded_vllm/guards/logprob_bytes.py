"""Give a character's bytes with its log-probability, also if a token before it ends inside another.

The token that completes a character is decoded with as few earlier ones as give no broken end. The
text may then have a broken start, and the bytes of its replacement characters are sent.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

from vllm.v1.engine.logprobs import LogprobsProcessor

from ..hooks import Original, when_imported, wrap

BROKEN = "\ufffd"


def install() -> None:
    wrap(LogprobsProcessor, "_correct_decoded_token", in_the_engine)
    when_imported("vllm.renderers.online_derenderer", patch)


def patch(derenderer: ModuleType) -> None:
    wrap(derenderer, "_correct_decoded_token", in_the_derenderer)


def in_the_engine(
    correct: Original, self: LogprobsProcessor, token: int, context: list[int]
) -> str:
    return from_a_whole_start(correct(self, token, context), token, context, self.tokenizer)


def in_the_derenderer(correct: Original, token: int, context: list[int], tokenizer: Any) -> str:
    return from_a_whole_start(correct(token, context, tokenizer), token, context, tokenizer)


def from_a_whole_start(text: str, token: int, context: list[int], tokenizer: Any) -> str:
    if not text.startswith(BROKEN):
        return text
    wider = (tokenizer.decode([*context[-n:], token]) for n in range(1, len(context) + 1))
    return next((each for each in wider if BROKEN not in each), text)
