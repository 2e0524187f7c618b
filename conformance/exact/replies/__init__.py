"""The `replies` guard: a reply has its API's shape, and agrees with itself and its request."""

from . import (
    choices,
    decisions,
    errors,
    harmony,
    nulls,
    pooling,
    prompts,
    shape,
    shown,
    storing,
    usage,
)
from .common import suite

__all__ = [
    "choices",
    "decisions",
    "errors",
    "harmony",
    "nulls",
    "pooling",
    "prompts",
    "shape",
    "shown",
    "storing",
    "suite",
    "usage",
]
