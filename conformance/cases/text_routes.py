"""The routes that turn tokens into text: which fields each takes, and how it is asked."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_vllm_guards.contract import Capability, Request
from pytest_vllm_guards.contract.routes import ROUTES

from .subject import Subject

GENERATE = "generate"
"""The dialect's own route for token IDs."""
TAKE_IDS = (GENERATE, "generate_text")
DERENDER = {"derender_completions": "completions", "derender_chat": "chat"}
"""Each is given an output's tokens, and answers as the other route would have."""
CONTINUE = ("completions", "derender_completions", *TAKE_IDS)
"""Their text goes on from the prompt's."""

_OF_SAMPLING = {"stop", "stop_token_ids", "ignore_eos", "min_tokens", "skip_special_tokens"}
STANDARD = {
    "completions": {"stream", "stop", "logprobs", "n", "echo", "prompts", "token-prompt"},
    "chat": {"stream", "stop", "logprobs", "n"},
    "responses": {"stream", "logprobs"},
    "messages": {"stream", "stop"},
    "chat_batch": {"stop", "logprobs", "n"},
    GENERATE: {"stream", *_OF_SAMPLING},
    "generate_text": {"stream", "logprobs", "include_stop_str_in_output", *_OF_SAMPLING},
    "derender_completions": {"stop", "logprobs"},
    "derender_chat": {"stop", "logprobs"},
}
"""By route, what it takes without saying so. "prompts" is a batch of two."""


def takes(engine: Subject, route: str, field: str) -> bool:
    """Whether the API or the engine says that the route has this field."""
    described = engine.described
    if field == "pace":
        return engine.can(Capability.PACE) and route not in DERENDER
    if field == "stream" and route == GENERATE:
        return engine.can(Capability.STREAMING)
    if field == "max_tokens" or field in STANDARD[route]:
        return True
    route = DERENDER.get(route, route)
    listed = {*described.route_fields.get(route, described.fields if route == "chat" else ())}
    if route == "completions":  # An engine may list its fields for a front end with no routes.
        listed = {*described.fields, *described.route_fields.get("chat", ())}
    return field in listed and field not in described.unclaimed


@dataclasses.dataclass(frozen=True)
class Asking:
    params: Mapping[str, Any]
    """By their names on the route for completions."""
    prompts: Sequence[str | list[int]]
    stream: bool = False

    def of(self, route: str) -> Request:
        if route == GENERATE:
            return Request(self.prompts[0], self.params, route=route, stream=self.stream)
        body = self._body(route)
        if self.stream:
            body["stream"] = True
            if route in ("completions", "chat"):
                body["stream_options"] = {"include_usage": True}
        return Request("", body, "json", route=route)

    def to_derender(self, route: str, prompt: list[int], output: list[int], end: str) -> Request:
        choice: dict[str, Any] = {"index": 0, "token_ids": output, "finish_reason": end}
        if "logprobs" in self.params:
            sure = [{"token_id": each, "logprob": 0.0} for each in output]
            choice["logprobs"] = {"content": [{**it, "top_logprobs": [it]} for it in sure]}
        generated, asked = {"choices": [choice]}, self._body(DERENDER[route])
        if route == "derender_chat":
            body = {"generate_response": generated, "prompt_token_ids": prompt}
            return Request("", {**body, "chat_request": asked}, "json", route=route)
        batch = {"generate_responses": [generated], "prompt_token_ids": [prompt]}
        return Request("", {**batch, "completion_request": asked}, "json", route=route)

    def _body(self, route: str) -> dict[str, Any]:
        body, params = dict(ROUTES[route].probe), dict(self.params)
        if route == "generate_text":
            return body | {"token_ids": self.prompts[0], "sampling_params": params}
        if route == "completions":
            return body | params | {"prompt": self.prompts if self.prompts[1:] else self.prompts[0]}
        params[ROUTES[route].length] = params.pop("max_tokens")
        if route == "messages" and "stop" in params:
            stop = params.pop("stop")
            params["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        if "logprobs" in params:
            params["top_logprobs"] = params.pop("logprobs")
            if route == "responses":
                params["include"] = ["message.output_text.logprobs"]
            else:
                params["logprobs"] = True
        if params.get("continue_final_message"):
            begun = {"role": "assistant", "content": self.prompts[0]}
            params["messages"] = [*body["messages"], begun]
        return body | params
