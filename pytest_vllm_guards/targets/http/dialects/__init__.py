"""How each kind of server spells a request and a reply, and what it does by design."""

from .base import OFFSET, Dialect, TokenRoute
from .llamacpp import LLAMACPP
from .ollama import OLLAMA
from .openai import OPENAI, TENSORRT
from .sglang import SGLANG
from .tgi import TGI
from .vllm import VLLM

__all__ = ["DIALECTS", "OFFSET", "Dialect", "TokenRoute"]

DIALECTS = {
    "vllm": VLLM,
    "openai": OPENAI,
    "ollama": OLLAMA,
    "tensorrt": TENSORRT,
    "sglang": SGLANG,
    "tgi": TGI,
    "llamacpp": LLAMACPP,
}
