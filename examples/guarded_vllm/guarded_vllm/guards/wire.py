"""Refuse a request that would not survive the way to the engine core.

If the core cannot decode one (1.5 or True for an integer), its input thread ends, and no request is
answered again. If the front end cannot encode one (2**64, half a surrogate pair), it has registered
the request by then, and waits for it for ever. A trial with vLLM's own codec finds both, in every
field, a fork's own included.
"""

from __future__ import annotations

import threading

import msgspec
from vllm.exceptions import VLLMValidationError
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

from ..hooks import check_requests


class Codec(threading.local):
    """Requests are processed in a pool of threads, and neither half may be shared."""

    def __init__(self) -> None:
        self.encoder = MsgpackEncoder()
        self.decoder = MsgpackDecoder(EngineCoreRequest)


_codec = Codec()


def install() -> None:
    check_requests(try_the_wire)


def try_the_wire(request: EngineCoreRequest, processor: InputProcessor) -> None:
    # The bulk is left out, so that the cost does not grow with the prompt.
    light = msgspec.structs.replace(
        request, prompt_token_ids=None, prompt_embeds=None, mm_features=None
    )
    try:
        _codec.decoder.decode(_codec.encoder.encode(light))
    except (msgspec.MsgspecError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise VLLMValidationError(f"The request holds an invalid value: {error}") from error
