"""Holds each parameter to what the wire, the scheduler and the sampler can take."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import regex

from ...contract import Rejected
from .sampler import MAX_LIST
from .tokenizer import Tokenizer

OFFSET = "routed_experts_prompt_start"
INTEGERS = {
    "max_tokens": (1, 2**31 - 1),
    "min_tokens": (0, 255),
    "truncate_prompt_tokens": (1, 2**31 - 1),
    "n": (1, 8),
    "logprobs": (0, 20),
    "prompt_logprobs": (0, 20),
    "top_k": (0, 2**31 - 1),
    "seed": (0, 2**63 - 1),
}
FLOATS = {
    "temperature": (0, 2),
    "top_p": (1e-6, 1),
    "min_p": (0, 1),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    "repetition_penalty": (0.01, 100),
}
FIELDS = {
    **dict.fromkeys(("max_tokens", "min_tokens", "truncate_prompt_tokens", OFFSET), "length"),
    **dict.fromkeys(("n", "top_k", "logprobs", "prompt_logprobs"), "count"),
    **dict.fromkeys(FLOATS, "float"),
    **dict.fromkeys(("allowed_token_ids", "stop_token_ids", "logprob_token_ids"), "token_ids"),
    **dict.fromkeys(("regex", "choice"), "constraint"),
    **dict.fromkeys(("ignore_eos", "include_stop_str_in_output", "skip_special_tokens"), "boolean"),
    "seed": "integer",
    "logit_bias": "token_map",
    **dict.fromkeys(("stop", "bad_words"), "texts"),
}
_LONGEST_PATTERN, _MOST_REPEATS = 500, 10_000


def require(holds: object, parameter: str, rule: str) -> None:
    if not holds:
        raise Rejected(f"{parameter} {rule}", parameter=parameter)


class Parameters:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    def checked(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Each kind has a method of its name."""
        for name in params:
            require(name in FIELDS, name, "is no parameter")
        checked = {
            name: getattr(self, FIELDS[name])(name, value)
            for name, value in params.items()
            if value is not None
        }
        if "choice" in checked:
            require("regex" not in checked, "choice", "cannot be given with regex")
            checked["regex"] = checked.pop("choice")
        return checked

    def integer(self, name: str, value: Any) -> Any:
        require(type(value) is int, name, "is a whole number")
        least, most = INTEGERS[name]
        require(least <= value <= most, name, f"is from {least} to {most}")
        return value

    def length(self, name: str, value: Any) -> Any:
        if name == OFFSET and type(value) is int:
            return value  # Its bound is the prompt's length, which is not known yet.
        return self.integer(name, value)

    def count(self, name: str, value: Any) -> Any:
        return self.integer(name, value)

    def float(self, name: str, value: Any) -> Any:
        least, most = FLOATS.get(name, (-100, 100))
        is_number = type(value) in (int, float)
        require(is_number and least <= value <= most, name, f"is from {least} to {most}")
        return max(value, 1e-5) if name == "temperature" and value else value

    def boolean(self, name: str, value: Any) -> Any:
        require(type(value) is bool, name, "is true or false")
        return value

    def token_id(self, name: str, value: Any) -> Any:
        rows = self.tokenizer.rows
        require(type(value) is int and 0 <= value < rows, name, f"takes IDs below {rows}")
        return value

    def listed(self, name: str, value: Any) -> Any:
        require(isinstance(value, list) and len(value) <= MAX_LIST, name, "is a short list")
        return value

    def token_ids(self, name: str, value: Any) -> Any:
        return [self.token_id(name, each) for each in self.listed(name, value)]

    def token_map(self, name: str, value: Any) -> Any:
        require(isinstance(value, dict), name, "maps IDs to numbers")
        keys = [int(each) if re.fullmatch(r"-?\d+", str(each)) else each for each in value]
        biases = [self.float(name, each) for each in value.values()]
        return dict(zip(self.token_ids(name, keys), biases, strict=True))

    def text(self, name: str, value: Any) -> Any:
        whole = isinstance(value, str) and not re.search("[\ud800-\udfff]", value)
        require(whole, name, "takes well-formed text")
        return value

    def texts(self, name: str, value: Any) -> Any:
        return [self.text(name, each) for each in self.listed(name, value)]

    def constraint(self, name: str, value: Any) -> Any:
        if name == "choice":
            value = "|".join(map(regex.escape, self.texts(name, value)))
        require(len(self.text(name, value)) <= _LONGEST_PATTERN, name, "is too long")
        repeats = math.prod(int(each) or 1 for each in re.findall(r"[{,](\d+)", value))
        require(repeats <= _MOST_REPEATS, name, "repeats too often")
        try:
            regex.compile(value.encode())
        except (regex.error, RecursionError) as error:
            raise Rejected(f"{name} is malformed: {error}", parameter=name) from None
        return value
