"""What an engine offers so that the kit can step it by hand. docs/traffic.md walks through it.

Like the rest of the contract, this needs only the standard library.
"""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

__all__ = ["CONTEXT", "Ask", "Move", "Output", "Schedule", "Setup", "Stepper"]

CONTEXT = 32
"""A stepped engine's context length. Prompt and output together never exceed it."""

Phase = Literal["waiting", "prefilling", "decoding", "preempted", "finishing", "finished"]
"""`finishing`: its last token is computed, and the client has not been told."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The settings of one stepped engine. Its prefix cache is on."""

    block_size: Literal[2, 4, 8] = 4
    cache_tokens: int = 256
    """What all blocks together hold. It is at least `CONTEXT`."""
    seats: int = 6
    """The most requests that run at once."""
    step_tokens: int = 64
    """The most tokens that one step computes."""
    chunk: int = 0
    """The most prompt tokens that one request gets in a step. 0 is no limit."""
    draft_length: int = 0
    async_scheduling: bool = False
    priorities: bool = False
    """Schedule by `Ask.priority`, the lowest first, and not by arrival alone."""
    overcommit: bool = False
    """Admit a request before there is room for its whole prompt."""
    grammar_backend: str = ""


@dataclass(frozen=True)
class Ask:
    """A request whose right answer is known. Its prompt and its output are letters."""

    name: str
    prompt: str
    max_tokens: int = 4
    request_id: str = ""
    """What the client calls it, if not by its name. Another may have the same."""
    n: int = 1
    salt: str = ""
    adapter: int = 0
    embeddings: bool = False
    """The prompt is sent as one embedding for each letter."""
    grammar: int = 0
    """So many times `[ab][cd][ef]`, and then the end token."""
    compile_steps: int = 0
    """How long the grammar takes to compile, where the engine does that beside its steps."""
    stop: str = ""
    stop_token: str = ""
    logprobs: bool = False
    prompt_logprobs: bool = False
    priority: int = 0
    stream: bool = False

    @property
    def regex(self) -> str:
        return "[ab][cd][ef]" * self.grammar

    def __str__(self) -> str:
        return " ".join([self.name, repr(self.prompt), *_settings(self)])


@dataclass(frozen=True)
class Move:
    """One thing that the client, or time, does."""

    verb: Literal["send", "step", "wait", "abort", "abort-mid-step", "reset", "force-reset"]
    ask: Ask | None = None
    """What to send."""
    name: str = ""
    """Whom to wait for, or to abort."""
    phase: Phase = "finished"
    count: int = 1
    """Of steps."""

    def __str__(self) -> str:
        words = {"send": self.ask, "step": self.count, "wait": f"until {self.name} is {self.phase}"}
        return f"{self.verb} {words.get(self.verb, self.name)}".strip()


@dataclass(frozen=True)
class Schedule:
    """After its moves, the engine is stepped until it is idle."""

    moves: tuple[Move, ...]
    setup: Setup = Setup()

    @property
    def asks(self) -> list[Ask]:
        return [each.ask for each in self.moves if each.ask]

    @property
    def options(self) -> set[str]:
        """The fields of `Setup` and of `Ask` that it takes off their defaults."""
        parts: list[Any] = [self.setup, *self.asks]
        return {name for each in parts for name in changes(each)}

    def __str__(self) -> str:
        setup = " ".join(_settings(self.setup))
        moves = "; ".join(map(str, self.moves))
        return f"start with {setup}; {moves}" if setup else moves


@dataclass(frozen=True, kw_only=True)
class Output:
    """What the client is handed for one completion in one step: only what is new."""

    name: str
    index: int = 0
    token_ids: Sequence[int] = ()
    text: str = ""
    logprobs: Sequence[float] = ()
    """Of each new token, if they were asked for."""
    prompt_logprobs: Sequence[float] | None = None
    """Of each prompt token but the first."""
    finish_reason: str | None = None


class Stepper(abc.ABC):
    """A fresh engine that does nothing until it is stepped. `Target.stepper` makes one.

    An exception from any method but `add` counts as the engine's death.
    """

    model: Any
    """The `OracleModel` that the engine's worker runs in place of a real one."""

    @abc.abstractmethod
    def add(self, ask: Ask) -> None:
        """Take a request. It may raise `Rejected` for an ID that is in use."""

    @abc.abstractmethod
    def abort(self, ask: Ask) -> None:
        """Do what the server does when this client hangs up, even if the request has ended."""

    @abc.abstractmethod
    def step(self) -> Sequence[Output]:
        """Take one turn of the engine's loop."""

    @abc.abstractmethod
    def is_idle(self) -> bool:
        """Whether the engine's loop would sleep."""

    @abc.abstractmethod
    def held(self) -> str:
        """What an idle engine still keeps for any request, in words. Empty if all is free."""

    def step_and_abort(self, ask: Ask) -> Sequence[Output]:
        """A step, with an abort that arrives while the model runs."""
        outputs = self.step()
        self.abort(ask)
        return outputs

    def preempted(self) -> set[str]:
        """The names of the requests that have lost their blocks, and wait to run again."""
        return set()

    def reset_cache(self, force: bool) -> bool:
        """Forget every cached block, and say whether that was done. `force` preempts for it."""
        return False

    def close(self) -> None:  # noqa: B027
        """Release the engine. Many are made in one process."""


def changes(record: Any) -> dict[str, Any]:
    """The optional fields that are not at their defaults."""
    fields = (each for each in dataclasses.fields(record) if each.default != dataclasses.MISSING)
    return {it.name: value for it in fields if (value := getattr(record, it.name)) != it.default}


def schedule_of(data: Mapping[str, Any]) -> Schedule:
    """From its JSON form."""
    moves = (
        Move(**{**each, "ask": each.get("ask") and Ask(**each["ask"])}) for each in data["moves"]
    )
    return Schedule(tuple(moves), Setup(**data.get("setup", {})))


def _settings(record: Any) -> Iterator[str]:
    return (name if it is True else f"{name}={it}" for name, it in changes(record).items())
