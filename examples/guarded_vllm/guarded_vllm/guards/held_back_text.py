"""Send the text that the hermes parser still holds back when a stream ends.

It waits to see whether a last "<" begins `<tool_call>`. If the output ends there, that is lost.
"""

from __future__ import annotations

from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported(
        "vllm.parser.abstract_parser",
        lambda module: wrap(module.DelegatingParser, "finalize_generation", send_the_rest),
    )
    when_imported(
        "vllm.tool_parsers.hermes_tool_parser",
        lambda module: wrap(module.Hermes2ProToolParser, "_extract_content", note_the_rest),
    )


def note_the_rest(extract: Original, parser: Any, text: str) -> Any:
    content = extract(parser, text)
    has_a_call = parser.tool_call_start_token in text
    parser.guarded_rest = "" if has_a_call else text[parser._sent_content_idx :]
    return content


def send_the_rest(finalize: Original, parser: Any, *args: Any) -> Any:
    from vllm.entrypoints.generate.base.protocol import DeltaMessage

    delta = finalize(parser, *args)
    if rest := getattr(parser._tool_parser, "guarded_rest", ""):
        delta = delta or DeltaMessage()
        delta.content = (delta.content or "") + rest
    return delta
