"""Hand the tool parser a marker once, when a stop string holds its text back.

As reasoning ends, the reasoning parser gives out each marker whose token it has seen and whose text
it is waiting for. The text then arrives too, so the client gets a stray piece of the marker.
"""

from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.parser.engine.adapters", patch)


def patch(adapters: ModuleType) -> None:
    wrap(adapters.ParserEngineReasoningAdapter, "has_engine_confirmed_reasoning_end", forget)


def forget(has_ended: Original, adapter: Any) -> Any:
    if (ended := has_ended(adapter)) and not adapter.opens_reasoning_in_content:
        adapter._parser_engine._engine._scanner._deferred_terminals.clear()
    return ended
