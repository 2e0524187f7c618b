"""The input processor: the last place where a bad request hurts only its sender."""

from __future__ import annotations

from ...contract import Config, Rejected, Request
from .parameters import OFFSET, Parameters, require
from .tokenizer import Tokenizer
from .wire import CoreRequest

CONTEXT_LENGTH = 256


def context_length(config: Config) -> int:
    """A letter is a token, so tools and the calls of them need more room."""
    return 4 * CONTEXT_LENGTH if config.task == "chat" else CONTEXT_LENGTH


class InputProcessor:
    def __init__(self, tokenizer: Tokenizer, config: Config, parameters: Parameters) -> None:
        self.tokenizer, self.config, self.parameters = tokenizer, config, parameters

    def process(self, request: Request) -> CoreRequest:
        params = self.parameters.checked(request.params)
        tokens = self.render(request)
        if (limit := params.pop("truncate_prompt_tokens", None)) is not None:
            tokens = tokens[-limit:]
        self.check_length(tokens)
        self.check_tokens(tokens)
        params["bad_words"] = [self.bad_word(each) for each in params.get("bad_words", ())]
        if (count := params.pop("prompt_logprobs", None)) is not None:
            params |= {"prompt_logprobs": True, "prompt_alternatives": count}
        embedded = request.form == "embeddings"
        said = request.emits or self.tokenizer.encode(request.says)
        core = CoreRequest(
            prompt_token_ids=None if embedded else tokens,
            prompt_embeddings=[[float(each)] for each in tokens] if embedded else None,
            logits=dict(request.logits),
            logit_rows=list(map(dict, request.logit_rows)),
            drafts=[list(row) for row in request.drafts],
            says=[*said, self.tokenizer.end] if said else [],
            pace=list(request.pace),
            **params,
        )
        self.check_offset(core, request)
        return core

    def render(self, request: Request) -> list[int]:
        if not isinstance(request.prompt, str):
            return list(request.prompt)
        text = f"[{request.prompt}]>>" if request.form == "chat" else request.prompt
        return self.tokenizer.encode(self.parameters.text("prompt", text))

    def bad_word(self, word: str) -> list[int]:
        tokens = self.tokenizer.encode(word)
        require(0 < len(tokens) <= CONTEXT_LENGTH, "bad_words", "are short, and not empty")
        require(max(tokens) < self.tokenizer.rows, "bad_words", "hold only what can be sampled")
        return tokens

    def check_length(self, tokens: list[int]) -> None:
        most = context_length(self.config) - 1
        require(0 < len(tokens) <= most, "prompt", f"has 1 to {most} tokens")

    def check_tokens(self, tokens: list[int]) -> None:
        size = min(self.tokenizer.size, self.tokenizer.rows)  # Either may be the smaller.
        known = all(type(each) is int and 0 <= each < size for each in tokens)
        require(known, "prompt", "holds an ID outside the vocabulary")

    def check_offset(self, core: CoreRequest, request: Request) -> None:
        if not 0 <= core.routed_experts_prompt_start <= core.prompt_length:
            raise Rejected(f"must be from 0 to {core.prompt_length}", parameter=OFFSET)
