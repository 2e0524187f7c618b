"""What an engine offers so that the kit can step it by hand. docs/traffic.md walks through it.

Like the rest of the contract, this needs only the standard library.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

__all__ = [
    "CONTEXT",
    "IMAGES",
    "LARGEST_IMAGE",
    "PAGE",
    "Ask",
    "Move",
    "Output",
    "Schedule",
    "Setup",
    "Stepper",
    "Switch",
]

CONTEXT = 32
"""A stepped engine's context length. Prompt and output together never exceed it."""

IMAGES, LARGEST_IMAGE = "PQRS", 5
"""In a prompt, a run of one of these letters is an image of so many tokens, up to the largest."""

PAGE = 4096
"""The bytes that one chunk of offloaded blocks takes."""

Phase = Literal[
    "waiting", "loading", "prefilling", "decoding", "preempted", "finishing", "finished"
]
"""`loading`: cached state is on its way to its blocks. `finishing`: its last token is computed,
and the client has not been told."""

_IMAGE = re.compile(rf"([{IMAGES}])\1{{,{LARGEST_IMAGE - 1}}}")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The settings of one stepped engine. Its prefix cache is on.

    From `window` on, a field is used only if the target declares the capability that it names.
    """

    block_size: Literal[2, 4, 8] = 4
    cache_tokens: int = 256
    """The blocks of all layers, times `block_size`. It is at least `CONTEXT`."""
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
    core_only: bool = False
    """No request needs more than token IDs in and out, so the front end may be left out."""

    switch: str = ""
    """One of `Description.stepping_switches`."""

    window: int = 0
    """WINDOWS: the model has a layer that attends to so many tokens."""
    unequal_blocks: bool = False
    """A token takes twice the memory in that layer, so the others' blocks hold twice as many."""
    local_chunk: int = 0
    """WINDOWS: it has a layer that attends back to the last multiple of this."""
    state: bool = False
    """RECURRENT_STATE: it has a layer that keeps one state for all tokens so far, as Mamba does."""
    checkpoints: bool = False
    """That layer can also save its state in the middle of a step."""
    shared_checkpoints: bool = False
    """It is told to do so where two prompts part."""
    match_unit: int = 0
    """A hit may end at any multiple of this, inside a block."""
    full_attention: bool = True
    """False leaves the model only the layers above."""
    retention: int | None = 0
    """Windows and states stay cached at each multiple of this. None: at each block. 0: only where
    the engine expects a hit."""
    encoder_cache: int = 0
    """IMAGES: how many tokens of encoded images are kept."""
    drafter_cache: bool = False
    """DRAFTER_CACHE: the drafter has a cached layer of its own, as EAGLE does."""
    drafter_window: int = 0
    """That layer attends to so many tokens, and drafts all at once, as DFlash does."""
    stages: int = 1
    """PIPELINE: the model is cut into so many, each of which can work on another step."""
    async_depth: int = 2
    """How many steps `async_scheduling` has in flight."""

    offload_bytes: int = 0
    """OFFLOADING: the host's memory for offloaded blocks, a multiple of `PAGE`."""
    offload_chunk: int = 1
    """How many blocks are offloaded as one."""
    offload_output: bool = False
    """Generated tokens are offloaded too."""
    offload_policy: Literal["lru", "arc"] = "lru"
    sync_loads: bool = False
    """A load may run inside the step that reads it."""
    handover: bool = False
    """HANDOVER: one engine computes each prompt, and a second one loads that and generates."""
    own_connector: bool = False
    """OWN_CONNECTOR: cached state leaves and comes back by a way that the user has named."""
    loads_at_once: int = 0
    """0 is no limit."""
    recompute: bool = False
    """What could not be loaded is computed. Otherwise its request may end with an error."""
    failed_blocks: bool = False
    """A connector that can report a failed load by its blocks does so, and in no other way."""
    lag: int = 0
    """The most steps that a transfer takes. It takes at least half as many."""
    failing: Literal["", "loads", "stores", "some"] = ""
    """Which transfers fail: see `copying.Copier`."""

    @property
    def transfers(self) -> bool:
        return bool(self.offload_bytes or self.handover or self.own_connector)


@dataclass(frozen=True)
class Switch:
    """A setting of the engine's own that `Setup` has no field for, and that changes no reply."""

    flags: str
    """Of its server, for findings."""
    not_with: Sequence[str] = ()
    """The fields of `Setup` that it does not go with."""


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

    @property
    def images(self) -> list[tuple[int, str]]:
        """Where each begins, and its letters."""
        return [(each.start(), each[0]) for each in _IMAGE.finditer(self.prompt)]

    def __str__(self) -> str:
        return " ".join([self.name, repr(self.prompt), *_settings(self)])


@dataclass(frozen=True)
class Move:
    """One thing that the client, or time, does."""

    verb: Literal[
        "send",
        "step",
        "wait",
        "abort",
        "abort-mid-step",
        "reset",
        "force-reset",
        "full-reset",
        "force-full-reset",
    ]
    """A full reset also drops what has left the engine's own cache."""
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

    def loading(self) -> set[str]:
        """The names of the requests that wait for cached state to arrive in their blocks."""
        return set()

    def reset_fully(self, force: bool) -> bool:
        """As `reset_cache`, and with all that is offloaded."""
        return False

    def close(self) -> None:  # noqa: B027
        """Release the engine. Many are made in one process."""


def changes(record: Any) -> dict[str, Any]:
    """The optional fields that are not at their defaults."""
    kind: type = type(record)
    return {name: it for name, usual in _defaults(kind) if (it := getattr(record, name)) != usual}


@functools.cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    fields = dataclasses.fields(kind)
    return [(each.name, each.default) for each in fields if each.default != dataclasses.MISSING]


def schedule_of(data: Mapping[str, Any]) -> Schedule:
    """From its JSON form."""
    moves = (
        Move(**{**each, "ask": each.get("ask") and Ask(**each["ask"])}) for each in data["moves"]
    )
    return Schedule(tuple(moves), Setup(**data.get("setup", {})))


def _settings(record: Any) -> Iterator[str]:
    return (name if it is True else f"{name}={it}" for name, it in changes(record).items())
