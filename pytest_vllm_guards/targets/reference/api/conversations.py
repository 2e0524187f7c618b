"""Messages, their parts and tools, as each of the three chat APIs spells them."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Name = Annotated[str, Meta(pattern=r"^[\w-]{1,64}$")]
Role = Literal["system", "developer", "user", "assistant", "tool"]


class Text(Struct, tag="text"):
    text: str


class InputText(Text, tag="input_text"):
    pass


class OutputText(Text, tag="output_text"):
    pass


class ReasoningText(Text, tag="reasoning_text"):
    pass


class Thinking(Struct, tag="thinking"):
    thinking: str


class Url(Struct):
    url: str


class Data(Struct):
    data: str


class ImageUrl(Struct, tag="image_url"):
    image_url: Url


class InputImage(Struct, tag="input_image"):
    image_url: str


class Image(Struct, tag="image"):
    source: Data


class InputAudio(Struct, tag="input_audio"):
    input_audio: Data


class ImageEmbeds(Struct, tag="image_embeds"):
    image_embeds: str


class ToolUse(Struct, tag="tool_use"):
    name: Name
    input: dict[str, Any]


class ToolResult(Struct, tag="tool_result"):
    content: str | list[Text] = ""


Medium = ImageUrl | InputImage | Image | InputAudio | ImageEmbeds
Part = Text | InputText | OutputText | ReasoningText | Thinking | ToolUse | ToolResult | Medium


class Called(Struct):
    name: Name
    arguments: str


class ToolCall(Struct):
    function: Called


class Message(Struct):
    role: Role
    content: str | list[Part] | None = None
    tool_calls: list[ToolCall] = []
    reasoning_content: str | None = None


class Item(Struct):
    """In the input of a response: a message, a call, or the result of one."""

    type: Literal["message", "function_call", "function_call_output", "reasoning"] = "message"
    role: Role = "user"
    content: str | list[Part] | None = None
    name: Name = "_"
    arguments: str = "{}"
    output: str | list[InputText] = ""

    def message(self) -> Message:
        if self.type == "function_call":
            return Message("assistant", None, [ToolCall(Called(self.name, self.arguments))])
        if self.type == "function_call_output":
            return Message("tool", self.output if isinstance(self.output, str) else [*self.output])
        if self.type == "reasoning":
            return Message("assistant", self.content)
        return Message(self.role, self.content)


class Function(Struct):
    name: Name
    parameters: dict[str, Any] | None = None
    input_schema: dict[str, Any] | None = None
    strict: bool | None = None
    description: str | None = None
    type: Literal["function"] = "function"


class Tool(Struct):
    type: Literal["function"]
    function: Function


class Conversation(Struct):
    """What is rendered, whichever API it came by."""

    messages: list[Message]
    tools: list[Function] = []
    choice: str | Function = "auto"
    options: dict[str, Any] = {}
    """Variables for the template."""
    template: str | None = None
    continued: bool = False
    """The model goes on with the last message."""
    parallel: bool = True
    """It may call several tools at once."""
    schema: dict[str, Any] | None = None
    """That of its answer, if that must be JSON."""
