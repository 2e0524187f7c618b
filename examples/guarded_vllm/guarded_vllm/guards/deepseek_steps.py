"""Let the parsers `deepseek_v3` and `deepseek_v31` stream steps of several tokens.

They handle one marker in a step, and drop the text or the arguments that come with it. Here each
step reads all the output so far, and sends what has not been sent.
"""

import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap

# What follows the separator in V3, where a fence that may still come is held back.
_FENCED = re.compile(r"(.*)\n```json\n((?s:.*?))(?:\n`{0,3})?\Z")


def install() -> None:
    when_imported("vllm.tool_parsers.deepseekv3_tool_parser", patch_v3)
    when_imported("vllm.tool_parsers.deepseekv31_tool_parser", patch_v31)


def patch_v3(module: ModuleType) -> None:
    module.DeepSeekV3ToolParser.is_fenced = True
    wrap(module.DeepSeekV3ToolParser, "extract_tool_calls_streaming", what_is_new)


def patch_v31(module: ModuleType) -> None:
    module.DeepSeekV31ToolParser.is_fenced = False
    wrap(module.DeepSeekV31ToolParser, "extract_tool_calls_streaming", what_is_new)


def calls_in(parser: Any, text: str) -> Iterator[tuple[str, str]]:
    """The name and the arguments so far, of each call whose name is complete."""
    for call in text.split(parser.tool_call_start_token)[1:]:
        call = call.partition(parser.tool_call_end_token)[0]
        head, separator, rest = call.partition("<\uff5ctool\u2581sep\uff5c>")
        if separator and not parser.is_fenced:
            yield head, rest
        elif fenced := _FENCED.match(rest):
            yield fenced[1], fenced[2]


def what_is_new(_: Original, parser: Any, before: str, text: str, *unused: Any) -> Any:
    from vllm.entrypoints.generate.base.protocol import DeltaMessage, DeltaToolCall
    from vllm.renderers.chat_utils import make_tool_call_id

    words, _marker, calls = text.partition(parser.tool_calls_start_token)
    new_words, sent, deltas = words[len(before) :], parser.streamed_args_for_tool, []
    for index, (name, arguments) in enumerate(calls_in(parser, calls)):
        if index == len(sent):
            sent.append("")
            function = {"name": name, "arguments": arguments}
            call_id = make_tool_call_id()
            deltas.append(
                DeltaToolCall(index=index, id=call_id, type="function", function=function)
            )
        elif more := arguments[len(sent[index]) :]:
            deltas.append(DeltaToolCall(index=index, function={"arguments": more}))
        sent[index] = arguments
    if deltas:
        return DeltaMessage(content=new_words or None, tool_calls=deltas)
    return DeltaMessage(content=new_words) if new_words else None
