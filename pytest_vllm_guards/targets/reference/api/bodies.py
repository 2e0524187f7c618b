"""The body of each route, and its reader. A field that is not named here is passed over."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from ....contract import Rejected, Request
from ..parameters import FIELDS, require
from . import demands
from .conversations import Conversation, Function, Item, Message, Name, Text, Tool

_T = TypeVar("_T")
MOST_BYTES = 2**20

Prompts = str | list[Any]
"""A text, a row of token IDs, or a batch of either."""
Choice = Literal["auto", "none", "required"]
Positive = Annotated[int, Meta(gt=0)]


class Body(Struct, kw_only=True):
    model: str = ""
    truncate_prompt_tokens: int | None = None

    def params(self) -> dict[str, Any]:
        """For the engine, which knows their ranges."""
        return {name: it for name, it in msgspec.structs.asdict(self).items() if name in FIELDS}


class StreamOptions(Struct):
    include_usage: bool | None = None


class Generation(Body, kw_only=True):
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    return_token_ids: bool | None = None
    max_tokens: int | None = None
    n: int | None = None
    seed: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop: list[str] | str | None = None
    logit_bias: dict[str, float] | None = None
    min_p: float | None = None
    min_tokens: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    allowed_token_ids: list[int] | None = None
    stop_token_ids: list[int] | None = None
    bad_words: list[str] | None = None
    ignore_eos: bool | None = None
    include_stop_str_in_output: bool | None = None
    skip_special_tokens: bool | None = None

    def __post_init__(self) -> None:
        if isinstance(self.stop, str):
            self.stop = [self.stop]


class Completion(Generation, kw_only=True):
    prompt: Prompts | None = None
    prompt_embeds: str | list[str] | None = None
    echo: bool | None = None
    logprobs: int | None = None


class Format(Struct):
    type: Literal["text", "json_object", "json_schema"] = "text"
    schema: dict[str, Any] | None = None
    json_schema: Format | None = None
    """A chat has the schema in here."""

    def demanded(self) -> dict[str, Any] | None:
        schema = (self.json_schema or self).schema
        require(schema is not None or self.type != "json_schema", "format", "needs a schema")
        return {"text": None, "json_object": {}}.get(self.type, schema)


class Output(Struct):
    format: Format | None = None

    def demanded(self) -> dict[str, Any] | None:
        return self.format.demanded() if self.format else None


class Turn(Generation, kw_only=True):
    """The model answers a conversation."""

    def conversation(self) -> Conversation:
        raise NotImplementedError

    def params(self) -> dict[str, Any]:
        params = super().params()
        if pattern := demands.pattern(self.conversation()):
            params["regex"] = pattern
        return params


class Chat(Turn, kw_only=True):
    messages: list[Message]
    tools: list[Tool] = []
    tool_choice: Choice | Tool = "auto"
    parallel_tool_calls: bool | None = None
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] = {}
    continue_final_message: bool = False
    response_format: Format | None = None
    max_completion_tokens: int | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None

    def params(self) -> dict[str, Any]:
        params = super().params()
        params["logprobs"] = (self.top_logprobs or 0) if self.logprobs else None
        if self.max_completion_tokens is not None:
            params["max_tokens"] = self.max_completion_tokens
        return params

    def conversation(self) -> Conversation:
        return Conversation(
            self.messages,
            [each.function for each in self.tools],
            self.tool_choice.function if isinstance(self.tool_choice, Tool) else self.tool_choice,
            self.chat_template_kwargs,
            self.chat_template,
            self.continue_final_message,
            self.parallel_tool_calls is not False,
            Output(self.response_format).demanded(),
        )


class Response(Turn, kw_only=True):
    input: str | list[Item]
    instructions: str | None = None
    max_tokens: int | None = msgspec.field(default=None, name="max_output_tokens")
    tools: list[Function] = []
    tool_choice: Choice | Function = "auto"
    parallel_tool_calls: bool | None = None
    text: Output | None = None
    previous_response_id: str | None = None
    store: bool | None = None

    def conversation(self) -> Conversation:
        items = [Item(content=self.input)] if isinstance(self.input, str) else self.input
        system = [Message("system", self.instructions)] if self.instructions else []
        return Conversation(
            [*system, *map(Item.message, items)],
            self.tools,
            self.tool_choice,
            parallel=self.parallel_tool_calls is not False,
            schema=self.text.demanded() if self.text else None,
        )


class Chosen(Struct):
    type: Literal["auto", "none", "any", "tool"]
    name: Name = "_"
    disable_parallel_tool_use: bool = False


class Messages(Turn, kw_only=True):
    messages: list[Message]
    system: str | list[Text] = ""
    stop: list[str] | None = msgspec.field(default=None, name="stop_sequences")
    tools: list[Function] = []
    tool_choice: Chosen | None = None
    output_config: Output | None = None

    def conversation(self) -> Conversation:
        text = self.system
        system = Message("system", text if isinstance(text, str) else [*text])
        messages = [system, *self.messages] if text else self.messages
        chosen = self.tool_choice or Chosen("auto")
        choices: dict[str, str | Function] = {"tool": Function(chosen.name), "any": "required"}
        return Conversation(
            messages,
            self.tools,
            choices.get(chosen.type, chosen.type),
            parallel=not chosen.disable_parallel_tool_use,
            schema=self.output_config.demanded() if self.output_config else None,
        )


class Tokenize(Body, kw_only=True):
    prompt: str | None = None
    messages: list[Message] = []
    tools: list[Tool] = []
    continue_final_message: bool = False
    chat_template_kwargs: dict[str, Any] = {}


class Detokenize(Body, kw_only=True):
    tokens: list[int]


class Embed(Body, kw_only=True):
    input: Prompts
    dimensions: Positive | None = None
    encoding_format: Literal["float", "base64"] | None = None


class Score(Body, kw_only=True):
    text_1: Prompts
    text_2: Prompts


class Rerank(Body, kw_only=True):
    query: str
    documents: list[str]
    top_n: Positive | None = None


def sent(request: Request) -> bytes:
    """The body as it would come over a network."""
    text = str(request.prompt) if request.form == "raw" else json.dumps(request.params)
    return text.encode(errors="surrogateescape")


class Reader:
    def read(self, data: bytes, kind: type[_T]) -> _T:
        """The size comes first, so that no body costs the other clients more than a moment."""
        self.check_size(data)
        try:
            return self.decode(data, kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Rejected(f"malformed JSON: {error}") from None

    def check_size(self, data: bytes) -> None:
        require(len(data) <= MOST_BYTES, "body", f"has at most {MOST_BYTES} bytes")

    def decode(self, data: bytes, kind: type[_T]) -> _T:
        return msgspec.json.decode(data, type=kind)
