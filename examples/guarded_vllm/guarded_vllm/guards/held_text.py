"""Lose no text beside a broken character.

The stream of `tokenizers` holds text back until it ends in a whole character. If the output ends
first, the whole characters of those tokens are lost too. And after stray bytes the stream is begun
anew, so a tokenizer like Llama 2's takes the space off the next word.
"""

from __future__ import annotations

from vllm.v1.engine.detokenizer import FastIncrementalDetokenizer as Detokenizer

from ..hooks import Original, wrap


def install() -> None:
    wrap(Detokenizer, "_protected_step", step)
    wrap(Detokenizer, "update", forget_past_a_stop_string)
    wrap(Detokenizer, "get_next_output_text", flush)


def step(original: Original, self: Detokenizer, token: int) -> str | None:
    stream, held = self.stream, vars(self).setdefault("held", [])
    text: str | None = original(self, token)
    if self.stream is not stream:
        self.stream = type(stream)(_letter(self), skip_special_tokens=self.skip_special_tokens)
        text = self.stream.step(self.tokenizer, token)
    if text:
        held.clear()
    else:
        held.append(token)
    return text


def forget_past_a_stop_string(
    update: Original, self: Detokenizer, *args: object, **kwargs: object
) -> str | None:
    stop: str | None = update(self, *args, **kwargs)
    if stop is not None:
        self.held = []
    return stop


def flush(original: Original, self: Detokenizer, finished: bool, delta: bool) -> str:
    if finished and (held := vars(self).pop("held", None)):
        text = self.tokenizer.decode([*_letter(self), *held], self.skip_special_tokens)
        text = self.output_text + text[1:].rstrip("\ufffd")
        if not any(each in text for each in self.stop):
            self.output_text = text
    return str(original(self, finished, delta))


def _letter(self: Detokenizer) -> list[int]:
    """After it, a token is decoded as in the middle of a text."""
    return list(self.tokenizer.encode("a", add_special_tokens=False).ids)
