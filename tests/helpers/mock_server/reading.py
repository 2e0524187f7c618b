"""From a body to its jobs. The reference engine checks the prompts and the fields that it has."""

import dataclasses
import json
import math

from pytest_vllm_guards.contract import Request
from pytest_vllm_guards.targets.reference.parameters import FIELDS, OFFSET, require

from .model import Job

SGLANG_OFFSET = "routed_experts_start_len"
OTHER_NAMES = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
}
OPTIONS = ("logit_bias", "logprobs")
"""Fields of the reference engine that this server reads in its own way."""
# Each one's default, least and most.
INTEGERS = {
    "logprobs": (None, 0, 20),
    "prompt_logprobs": (None, 0, 20),
    "priority": (0, -(2**31), 2**31),
}


def prompts_of(exchange):
    """A `Request` for each prompt of the body, whatever its route."""
    own = {*FIELDS, *OTHER_NAMES} - {"truncate_prompt_tokens"}
    data = json.dumps({name: it for name, it in exchange.body.items() if name not in own})
    request = Request(data, form="raw", route=exchange.route)
    return exchange.server.engine.routes.prepare(request, data.encode()).requests


def jobs_of(exchange, prompts, options):
    engine, jobs = exchange.server.engine, []
    for prompt in prompts:
        params = params_of(exchange)
        if prompt.params.get("regex") and not exchange.body.get("tools"):  # It parses no call.
            params["regex"] = prompt.params["regex"]
        request = engine.inputs.process(dataclasses.replace(prompt, params=params))
        require(all(request.stop), "stop", "holds no empty string")
        for _ in range(request.n):
            jobs.append(Job(exchange, len(jobs), request, options, engine.tokenizer))
    return jobs


def params_of(exchange):
    """Those that the reference engine knows."""
    body = {OTHER_NAMES.get(name, name): value for name, value in exchange.body.items()}
    params = {name: body[name] for name in FIELDS if name in body and name not in OPTIONS}
    if isinstance(params.get("stop"), str):
        params["stop"] = [params["stop"]]
    if (constraint := body.get("structured_outputs")) is not None:
        is_known = isinstance(constraint, dict) and set(constraint) <= {"regex", "choice"}
        require(is_known, "structured_outputs", "takes a regex or a choice")
        params |= constraint
    if SGLANG_OFFSET in body and exchange.habit.dialect == "sglang":
        is_off = body[SGLANG_OFFSET] == -1 or "return_routed_experts" not in body
        params[OFFSET] = 0 if is_off else body[SGLANG_OFFSET]
    return params


def options_of(exchange):
    """The rest. Real servers check these, and all types, before a stream begins."""
    body, habit, engine = dict(exchange.body), exchange.habit, exchange.server.engine
    checks = engine.inputs.parameters
    require(not isinstance(body.get("temperature"), str), "temperature", "must be a number")
    if exchange.route != "completions":
        wanted, count = switch(body, "logprobs"), body.get("top_logprobs")
        require(wanted or not count or exchange.route != "chat", "top_logprobs", "needs logprobs")
        body["logprobs"] = (0 if count is None else count) if wanted else None
    options = {name: switch(body, name) for name in ("echo", "ignore_eos")}
    for name, (default, least, most) in INTEGERS.items():
        value = body.get(name)
        is_legal = value is None or (type(value) is int and least <= value <= most)
        require(is_legal, name, f"is from {least} to {most}")
        options[name] = default if value is None else value
    for name in ("cache_salt", "request_id"):
        if body.get(name) is not None:
            checks.text(name, body[name])
    options["logit_bias"] = bias_of(body.get("logit_bias"), checks, habit.largest_bias)
    options["adapter"] = body["model"] if body.get("model") in habit.adapters else ""
    return options


def switch(body, name):
    require(isinstance(body.get(name), bool | None), name, "must be true or false")
    return bool(body.get(name))


def bias_of(given, checks, largest):
    if given is None:
        return {}
    require(isinstance(given, dict), "logit_bias", "must map token IDs to numbers")
    tokens = checks.token_map("logit_bias", dict.fromkeys(given, 0))
    are_numbers = all(type(it) in (int, float) and abs(it) < math.inf for it in given.values())
    require(are_numbers, "logit_bias", "must map token IDs to numbers")
    biases = (max(-largest, min(each, largest)) for each in given.values())
    return dict(zip(tokens, biases, strict=False))
