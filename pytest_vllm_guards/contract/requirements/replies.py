"""The requirements of the guard `replies`."""

from __future__ import annotations

from functools import partial

from .requirement import Requirement

_Rule = partial(Requirement, guard="replies", expectation="valid")

ALL: tuple[Requirement, ...] = (
    _Rule(
        "REP-1",
        main=True,
        text="A whole reply is JSON with finite numbers. The official client reads it, and the "
        "fields that programs use have the types that the client declares.",
        source="RFC 8259; the types of the packages openai and anthropic",
    ),
    _Rule(
        "REP-2",
        text="A reply has one choice for each prompt and each of `n`, numbered from 0 in the "
        "order of the prompts. A batch has the choices that its rows get alone.",
        source="The package openai, on `n`, `prompt` and `index`",
    ),
    _Rule(
        "REP-3",
        text="No output is longer than its limit. The finish reason says what ended it: the "
        "model, a stop string, the limit or the context.",
        source="The package openai, on `finish_reason` and `incomplete_details`; the package "
        "anthropic, on `stop_reason` and `stop_sequence`",
    ),
    _Rule(
        "REP-4",
        main=True,
        text="`usage` counts each prompt once and the output of every choice. Its total is their "
        "sum, and its cached and reasoning tokens are the ones that there were.",
        source="`CompletionUsage` and `ResponseUsage` of the package openai; `Usage` of the "
        "package anthropic; arithmetic",
    ),
    _Rule(
        "REP-5",
        text="Each token has one log-probability, with as many alternatives as were asked for.",
        source="The package openai, on `logprobs`, `top_logprobs` and `include`",
    ),
    _Rule(
        "REP-6",
        text="A reply has an ID of its own and a time in seconds, and names the model that was "
        "asked for. What it repeats of its request is what was sent.",
        source="The types of the packages openai and anthropic, on `id`, `created` and `model`; "
        "`Response` of the package openai",
    ),
    _Rule(
        "REP-7",
        text="All of a request reaches the model, once and in order: each input, message, role, "
        "content part, tool, call, result and template variable. A prefill is continued.",
        source="The request types of the packages openai and anthropic; for other fields, the "
        "server's own OpenAPI document",
    ),
    _Rule(
        "REP-8",
        text="The routes that tokenize, count, render and derender agree with "
        "the route which generates. A prompt is truncated as asked.",
        source="The package anthropic, on `count_tokens`; the package openai, on `truncation`; "
        "vLLM's documentation of /tokenize, the render routes and `truncate_prompt_tokens`",
    ),
    _Rule(
        "REP-9",
        text="Each input gets its own vector, whatever its batch and its encoding, with the "
        "dimensions that were asked for.",
        source="The package openai, on embeddings; vLLM's documentation of pooling models",
    ),
    _Rule(
        "REP-10",
        text="Each pair gets its own score. A ranking has the best documents first, each with its "
        "own index and text, and no more than `top_n`.",
        source="vLLM's documentation of its score and rerank APIs",
    ),
    _Rule(
        "REP-11",
        expectation="invalid",
        text="A refusal has the status of an error, and a body in the shape of its API's errors.",
        source="`ErrorObject` of the package openai; `ErrorResponse` of the package anthropic",
    ),
    _Rule(
        "REP-12",
        expectation="invalid",
        text="A refusal holds nothing of another request.",
        source="An error describes its own request, and the next one may be another client's",
    ),
    _Rule(
        "REP-13",
        text="A stored response comes back as it was. A request that names it goes on from all "
        "of its input and output, but not from its instructions.",
        source="The package openai, on `store`, `background`, `previous_response_id` and "
        "`instructions`",
    ),
    _Rule(
        "REP-14",
        text="An optional field that is null is served as if it were left out, or refused.",
        source="The request types of the package openai, in which these fields are `Optional`",
    ),
    _Rule(
        "REP-15",
        text="A decision answers each question in order, with its name and its typed values. Its "
        "probabilities, choice and score are those of the model's logits for the labels. All of "
        "its input and its questions reach the model.",
        source="`Decision` of the package openai; vLLM's definitions of `score` and `confidence`; "
        "arithmetic",
    ),
)
