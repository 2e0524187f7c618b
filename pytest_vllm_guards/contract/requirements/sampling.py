"""The requirements of the guard `sampling`."""

from __future__ import annotations

from functools import partial

from .requirement import Requirement

_sampling = partial(Requirement, guard="sampling")
_OPENAI, _VLLM = "OpenAI's API reference", "vLLM's `SamplingParams`"

ALL: tuple[Requirement, ...] = (
    _sampling("SAM-1", main=True, source=f"{_OPENAI} and {_VLLM}: `temperature`").worded(
        "Temperature 0 takes the likeliest token. Any other draws each token anew, by the logits "
        "divided by it."
    ),
    _sampling("SAM-2", source=f"{_OPENAI}: `top_p`. {_VLLM}: `top_k`, `min_p`").worded(
        "`top_k`, `top_p` and `min_p` each keep the tokens that they name, no more and no fewer."
    ),
    _sampling("SAM-3", source=f"{_OPENAI} and {_VLLM}: the three penalties").worded(
        "A token that has appeared loses `presence_penalty` once and `frequency_penalty` each "
        "time, and its logit is scaled once by `repetition_penalty`."
    ),
    _sampling(
        "SAM-4", source=f"{_OPENAI}: `logit_bias`. {_VLLM}: `allowed_token_ids`, `bad_words`"
    ).worded(
        "`logit_bias` is added to the logits. No token is sampled that `allowed_token_ids` lacks, "
        "or that completes one of `bad_words`."
    ),
    _sampling("SAM-5", source=f"{_VLLM}: `min_tokens`, `ignore_eos`").worded(
        "No token ends the output before `min_tokens` others, and any may right after them. With "
        "`ignore_eos` the model's end token ends nothing."
    ),
    _sampling("SAM-6", source=f"{_OPENAI}: `seed`, `n`").worded(
        "A seed gives the same output again, alone or in a batch. Another seed, no seed, and each "
        "of `n` choices draw by themselves."
    ),
    _sampling("SAM-7", source=f"Arithmetic. {_OPENAI} and {_VLLM}: `logprobs`").worded(
        "The log-probabilities of the output are those of the logits: the sampled token's, those "
        "of the likeliest or chosen tokens, and their ranks."
    ),
    _sampling("SAM-8", source=f"Arithmetic. {_VLLM}: `prompt_logprobs`").worded(
        "Each token of a prompt has the log-probability of the logits before it, also where the "
        "prompt is cut into chunks or is in the cache."
    ),
    _sampling("SAM-9", source="That of each parameter").worded(
        "Parameters that are given together each still do what they say."
    ),
    _sampling("SAM-10", source="That of each parameter").worded(
        "A request is sampled by its own parameters and tokens alone, while others that differ "
        "join the batch, leave it or preempt it."
    ),
    _sampling("SAM-11", source="That of each parameter: none makes an exception for drafts").worded(
        "Drafts, right or wrong, change no greedy output, no log-probability and no token's chance."
    ),
    _sampling("SAM-12", source="The route's published schema, or the server's own").worded(
        "Each route hands each sampling parameter that it takes on to the sampler."
    ),
)
