"""Send an image again, unless a request has really taken it to the engine core.

The renderer notes an image as sent when it first sees it. If that request is then refused, the next
one with the same image leaves the data out, and gets HTTP 500. vLLM takes the note back only for a
prompt that is too long. To send an item twice does no harm.
"""

from __future__ import annotations

from typing import Any

from vllm.multimodal.cache.lru import LruKeyReplicatedSenderCache
from vllm.renderers.base import BaseRenderer
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor

from ..hooks import Original, check_requests, wrap

_unsent: set[str] = set()


def install() -> None:
    """List it after every guard that may refuse a request."""
    wrap(LruKeyReplicatedSenderCache, "get_and_update_item", note_if_new)
    wrap(BaseRenderer, "_drain_mm_cache_invalidations", forget_the_unsent)
    check_requests(note_as_sent)


def note_if_new(update: Original, cache: LruKeyReplicatedSenderCache, item: Any, key: str) -> Any:
    if not cache.is_cached_item(key):
        _unsent.add(key)
    return update(cache, item, key)


def note_as_sent(request: EngineCoreRequest, processor: InputProcessor) -> None:
    for each in request.mm_features or ():
        if each.data is not None:
            _unsent.discard(each.mm_hash or each.identifier)


def forget_the_unsent(drain: Original, renderer: BaseRenderer) -> None:
    """The renderer calls this before it looks anything up."""
    keys = list(_unsent)
    _unsent.difference_update(keys)
    renderer.queue_mm_cache_invalidations(keys)
    drain(renderer)
