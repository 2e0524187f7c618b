"""How each kind of server spells a request and a reply, and what it does by design."""

from . import llamacpp, ollama, openai, sglang, tgi, vllm
from .base import OFFSET, Dialect, TokenRoute

__all__ = ["DIALECTS", "OFFSET", "Dialect", "TokenRoute"]

DIALECTS = {
    "vllm": vllm.VLLM,
    "openai": openai.OPENAI,
    "ollama": ollama.OLLAMA,
    "tensorrt": openai.TENSORRT,
    "sglang": sglang.SGLANG,
    "tgi": tgi.TGI,
    "llamacpp": llamacpp.LLAMACPP,
}
