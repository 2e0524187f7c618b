"""Let the `hermes` parser tell a call from the text around it.

It ends a call at the first `</tool_call>`, also inside a string, and drops all text after the first
call. A stream never sends the last letters of an answer if they look like the start of a marker.
"""

import re
from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"?', re.DOTALL)


def install() -> None:
    when_imported("vllm.tool_parsers.hermes_tool_parser", patch_parser)
    when_imported("vllm.parser.abstract_parser", patch_stream)


def patch_parser(hermes: ModuleType) -> None:
    wrap(hermes.Hermes2ProToolParser, "extract_tool_calls", whole)
    wrap(hermes.Hermes2ProToolParser, "_extract_tool_call_jsons", calls_so_far)
    wrap(hermes.Hermes2ProToolParser, "_extract_content", new_text)


def patch_stream(parsers: ModuleType) -> None:
    wrap(parsers.DelegatingParser, "finalize_generation", send_the_rest)


def split(parser: Any, text: str) -> tuple[str, str]:
    """The text outside calls, and the calls with each "<" in their strings escaped."""
    start, end = parser.tool_call_start_token, parser.tool_call_end_token
    words, calls = "", ""
    while start in text:
        before, _, text = text.partition(start)
        masked = _STRING.sub(lambda it: " " * len(it[0]), text)
        length = masked.index(end) + len(end) if end in masked else len(text)
        words += before if before.strip() or not calls else ""
        calls += start + _STRING.sub(lambda it: it[0].replace("<", "\\u003c"), text[:length])
        text = text[length:]
    return words + (text if text.strip() or not calls else ""), calls


def whole(extract: Original, parser: Any, model_output: str, request: Any) -> Any:
    words, calls = split(parser, model_output)
    found = extract(parser, words + calls, request)
    return found if found.tools_called else extract(parser, model_output, request)


def calls_so_far(extract: Original, parser: Any, text: str) -> Any:
    return extract(parser, split(parser, text)[1])


def new_text(extract: Original, parser: Any, text: str) -> Any:
    parser.words_so_far = split(parser, text)[0]
    return extract(parser, parser.words_so_far)


def send_the_rest(finalize: Original, parser: Any, delta: Any, *args: Any, **kwargs: Any) -> Any:
    from vllm.entrypoints.generate.base.protocol import DeltaMessage

    delta, tools = finalize(parser, delta, *args, **kwargs), parser._tool_parser
    if hasattr(tools, "words_so_far") and (rest := tools.words_so_far[tools._sent_content_idx :]):
        delta = delta or DeltaMessage()
        delta.content = (delta.content or "") + rest
    return delta
