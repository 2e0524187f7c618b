"""The `sglang` target: the installed SGLang, with no GPU and no weights."""

from .target import SglangTarget

__all__ = ["SglangTarget"]
