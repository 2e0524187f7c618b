"""What the model and the drafter are to say for each request of the step that is running."""

from __future__ import annotations

import functools
import string
from collections.abc import Sequence
from typing import Any

from ...weightless.steering import Steering, steering_in

running: list[Any] = []
"""The scheduler's requests, in the order of the batch."""


def steering_of(request: Any) -> Steering:
    return steering_in(getattr(getattr(request, "sampling_params", None), "custom_params", None))


@functools.cache
def letters(tokenizer: Any) -> Sequence[int]:
    """What the model chooses from when it is not steered."""
    return [tokenizer.encode(each, add_special_tokens=False)[-1] for each in string.ascii_lowercase]
