"""From a text or a conversation to a prompt of token IDs."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..inputs import CONTEXT_LENGTH
from ..parameters import require
from ..tokenizer import Tokenizer
from .conversations import (
    Called,
    Conversation,
    Function,
    Medium,
    Message,
    Part,
    Text,
    Thinking,
    ToolResult,
    ToolUse,
)
from .media import Media, refusing

if TYPE_CHECKING:
    from jinja2 import Template

PLACEHOLDER = "<image>"
TEMPLATE = """\
{{ note }}{% for tool in tools %}{{ tool.name }}{{ tool.description or "" }}\
{{ (tool.parameters or tool.input_schema) | tojson }}
{% endfor %}{% for role, text in (messages[:-1] if continued else messages) %}\
{{ role[0] }}:{{ text }}
{% endfor %}{{ choice }}>{{ "?" if enable_thinking is defined }}\
{{ messages[-1][1] if continued }}"""
_OWN_NAMES = {"messages", "tools", "choice", "continued", "chat_template"}
_MOST_CHARACTERS, _MOST_TOOLS = 8 * CONTEXT_LENGTH, 128


@functools.cache
def compiled(source: str) -> Template:
    import jinja2.sandbox  # Not at the top: most starts of the engine render no conversation.

    return jinja2.sandbox.ImmutableSandboxedEnvironment().from_string(source)


def _role(message: Message) -> str:
    """In Anthropic's API a user hands over the results of tools."""
    parts = message.content if isinstance(message.content, list) else []
    return "tool" if parts and isinstance(parts[0], ToolResult) else message.role


class Renderer:
    def __init__(self, tokenizer: Tokenizer, media: Media) -> None:
        self.tokenizer, self.media = tokenizer, media

    def encode(self, text: str) -> list[int]:
        require(len(text) <= _MOST_CHARACTERS, "prompt", "is far longer than the context")
        return self.tokenizer.encode(text)

    def render(self, conversation: Conversation) -> list[int]:
        self.check_messages(conversation.messages)
        self.check_options(conversation)
        media: list[Medium] = []
        variables = {
            "messages": [(_role(each), self.said(each, media)) for each in conversation.messages],
            "tools": conversation.tools,
            "choice": self.chosen(conversation.tools, conversation.choice),
            "continued": conversation.continued,
        }
        text = self.fill(conversation.template or TEMPLATE, variables, conversation.options)
        return self.merged(text, list(map(self.media.features, media)))

    def check_messages(self, messages: Sequence[Message]) -> None:
        require(0 < len(messages) < CONTEXT_LENGTH, "messages", "are too few or too many")

    def check_options(self, conversation: Conversation) -> None:
        """A template is a program, and a client's may run for ever."""
        require(conversation.template is None, "chat_template", "is not taken from a client")
        taken = _OWN_NAMES & conversation.options.keys()
        require(not taken, "chat_template_kwargs", f"cannot set {sorted(taken)}")

    def chosen(self, tools: Sequence[Function], choice: str | Function) -> str:
        """What the prompt tells the model to call: a name, "*" for any tool, or nothing."""
        require(len(tools) <= _MOST_TOOLS, "tools", f"are at most {_MOST_TOOLS}")
        if isinstance(choice, Function):
            require(any(each.name == choice.name for each in tools), "tool_choice", "is no tool")
            return choice.name
        require(tools or choice != "required", "tool_choice", "needs tools")
        return "*" if choice == "required" else ""

    def said(self, message: Message, media: list[Medium]) -> str:
        """With a placeholder for each medium, which is added to `media`."""
        content = message.content or ""
        parts: list[Part] = [Text(content)] if isinstance(content, str) else [*content]
        parts += (self.call(each.function) for each in message.tool_calls)
        texts = [message.reasoning_content or ""]
        for part in parts:
            if isinstance(part, Text):
                texts.append(part.text)
            elif isinstance(part, Thinking):
                texts.append(part.thinking)
            elif isinstance(part, ToolUse):
                with refusing("arguments"):
                    texts.append(part.name + json.dumps(part.input, separators=(",", ":")))
            elif isinstance(part, ToolResult):
                given = part.content
                texts += [given] if isinstance(given, str) else (each.text for each in given)
            else:
                texts.append(PLACEHOLDER)
                media.append(part)
        return "".join(texts)

    def call(self, called: Called) -> ToolUse:
        with refusing("arguments"):
            arguments = json.loads(called.arguments)
        require(isinstance(arguments, dict), "arguments", "are an object")
        return ToolUse(called.name, arguments)

    def fill(self, source: str, variables: Mapping[str, Any], options: Mapping[str, Any]) -> str:
        with refusing("conversation"):
            return compiled(source).render({**options, **variables})

    def merged(self, text: str, features: Sequence[list[int]]) -> list[int]:
        first, *pieces = text.split(PLACEHOLDER)
        require(len(pieces) == len(features), "messages", "need a medium for each placeholder")
        tokens = self.encode(first)
        for medium, piece in zip(features, pieces, strict=True):
            tokens += medium + self.encode(piece)
        return tokens
