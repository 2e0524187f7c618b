"""Makes a grammar of one of SGLang's backends, outside its scheduler."""

from __future__ import annotations

from typing import Any

from sglang.srt.constrained.base_grammar_backend import create_grammar_backend
from sglang.srt.runtime_context import get_context, publish

from ...contract import Unsupported
from .server import Server


def letters_grammar(backend: str, server: Server) -> Any:
    tokenizer, rows = server.own_tokenizer, server.facts["tokens"]["vocab_size"]
    try:
        publish(server.arguments, role="tokenizer")
        get_context().override("vllm_guards", grammar_backend=backend)
        made = create_grammar_backend(server.arguments, tokenizer, rows, {tokenizer.eos_token_id})
        return made.dispatch_regex("[a-z]+")
    except Exception as error:
        raise Unsupported(f"the kit cannot make a grammar of {backend}: {error!r}") from None
