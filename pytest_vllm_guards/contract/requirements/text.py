"""The requirements of the guard `text`."""

from __future__ import annotations

from .requirement import Requirement

_DECODING = "Arithmetic: the model's own `tokenizer.json`, as the package tokenizers decodes it"


def _valid(name: str, text: str, source: str, *, main: bool = False) -> Requirement:
    return Requirement(name, "text", "valid", main=main, text=text, source=source)


ALL: tuple[Requirement, ...] = (
    _valid(
        "TXT-1",
        "The text is what the output's tokens add to the prompt: with every space, and with each "
        "character of several tokens whole.",
        _DECODING,
    ),
    _valid(
        "TXT-2",
        "The output ends at the first stop string, however its tokens and steps fall. The text "
        "has all that came before it, and no part of it unless that was asked for.",
        'The package openai, on `stop`: "The returned text will not contain the stop sequence"; '
        "the package anthropic, on `stop_sequences`; vLLM's documentation of "
        "`include_stop_str_in_output`",
        main=True,
    ),
    _valid(
        "TXT-3",
        "The output ends at the end token or a stop token, and goes past the end token only with "
        "`ignore_eos`.",
        "vLLM's and SGLang's documentation of `stop_token_ids` and `ignore_eos`",
    ),
    _valid(
        "TXT-4",
        "An added token is in the text. A special one is there only if `skip_special_tokens` is "
        "false. Neither changes the text beside it.",
        "vLLM's and SGLang's documentation of `skip_special_tokens` and "
        "`spaces_between_special_tokens`; the package tokenizers",
    ),
    _valid(
        "TXT-5",
        "Bytes that are no text, a cut inside a character and an unassigned ID give replacement "
        "characters or nothing, and cost none of the text beside them.",
        _DECODING,
    ),
    _valid(
        "TXT-6",
        "With `echo`, each choice has its own prompt, once, and then its output.",
        'The package openai, on `echo`: "Echo back the prompt in addition to the completion"',
    ),
    _valid(
        "TXT-7",
        "The tokens that come with log-probabilities spell the text, their bytes join to it, and "
        "`text_offset` counts them.",
        "The package openai, on `ChatCompletionTokenLogprob.bytes`, which combine to the correct "
        "text; vLLM's documentation of `return_tokens_as_token_ids`; arithmetic",
    ),
    _valid(
        "TXT-8",
        "`truncate_prompt_tokens` keeps so many of the prompt's tokens, from the end that it says.",
        "vLLM's documentation of `truncate_prompt_tokens` and `truncation_side`",
    ),
    _valid(
        "TXT-9",
        "The routes that tokenize and detokenize agree with the tokenizer, and a conversation has "
        "the token that begins a text once at most.",
        "Arithmetic: the model's own `tokenizer.json`; vLLM's documentation of "
        "`add_special_tokens`",
    ),
)
