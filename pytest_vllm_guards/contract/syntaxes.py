"""How families of models write a tool call, and their reasoning. A parser reads one of each.

Every call is of the function `f`, with the text "b c" for its argument `a`.
"""

from __future__ import annotations

import re

_ARGUMENTS = '{"a": "b c"}'
_CALL = f'{{"name": "f", "arguments": {_ARGUMENTS}}}'
_XML = "<function=f>\n<parameter=a>\nb c\n</parameter>\n</function>"
_INVOKE = '<invoke name="f">\n<parameter name="a">b c</parameter>\n</invoke>'


def _deepseek(call: str) -> str:
    """Its markers have full-width bars, and a low block for each space."""
    whole = f"<|tool calls begin|><|tool call begin|>{call}<|tool call end|><|tool calls end|>"
    return re.sub(r"<\|.*?\|>", lambda it: it[0].translate({124: 0xFF5C, 32: 0x2581}), whole)


CALLS = {
    "hermes": f"<tool_call>\n{_CALL}\n</tool_call>",
    "qwen-xml": f"<tool_call>\n{_XML}\n</tool_call>",
    "glm": "<tool_call>f\n<arg_key>a</arg_key>\n<arg_value>b c</arg_value>\n</tool_call>",
    "mistral": f"[TOOL_CALLS] [{_CALL}]",
    "mistral-11": f"[TOOL_CALLS]f{_ARGUMENTS}",
    "llama": f'{{"name": "f", "parameters": {_ARGUMENTS}}}',
    "list": f"[{_CALL}]",
    "pythonic": '[f(a="b c")]',
    "deepseek": _deepseek(f"function<|tool sep|>f\n```json\n{_ARGUMENTS}\n```"),
    "deepseek-3.1": _deepseek(f"f<|tool sep|>{_ARGUMENTS}"),
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0"
    f"<|tool_call_argument_begin|>{_ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    "minimax": f"<minimax:tool_call>\n{_INVOKE}\n</minimax:tool_call>",
    "seed": f"<seed:tool_call>\n{_XML}\n</seed:tool_call>",
    "hunyuan": f"<tool_calls>[{_CALL}]</tool_calls>",
    "granite": f"<function_call> {_CALL}",
    "internlm": "<|action_start|><|plugin|>"
    f'{{"name": "f", "parameters": {_ARGUMENTS}}}<|action_end|>',
    "longcat": f"<longcat_tool_call>\n{_CALL}\n</longcat_tool_call>",
    "phi": f"functools[{_CALL}]",
    "olmo": '<function_calls>f(a="b c")</function_calls>',
    "lfm": '<|tool_call_start|>[f(a="b c")]<|tool_call_end|>',
    "gemma": '<|tool_call>call:f{a:<|"|>b c<|"|>}<tool_call|>',
    "functiongemma": "<start_function_call>call:f{a:<escape>b c<escape>}<end_function_call>",
}
THOUGHT = "let me see"
REASONINGS = {
    "think": f"<think>{THOUGHT}</think>",
    "seed": f"<seed:think>{THOUGHT}</seed:think>",
    "mistral": f"[THINK]{THOUGHT}[/THINK]",
    "gemma": f"<|channel>thought\n{THOUGHT}<channel|>",
    "granite": f"Here is my thought process:{THOUGHT}Here is my response:",
}
MARKER = re.compile(r'<\|"\|>|<[^<>=\s"]+>|\[/?[A-Z_]+\]')
MARKERS = sorted(
    {it for each in (*CALLS.values(), *REASONINGS.values()) for it in MARKER.findall(each)}
)
"""What a real model's tokenizer has as single tokens."""
