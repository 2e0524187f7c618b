"""What happened in a simulated schedule. It is the answer to one."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Completion:
    tokens: str = ""
    text: str = ""
    logprobs: list[float] = field(default_factory=list)
    endings: list[str] = field(default_factory=list)
    computed: int = 0
    """The furthest position that the worker has reached."""


@dataclass
class Fate:
    """What became of one request."""

    completions: dict[int, Completion] = field(default_factory=dict)
    prompt_logprobs: list[float] | None = None
    refusal: str = ""
    id_in_use: bool = False
    """Another request with its ID was open when it was sent."""
    ended: int | None = None
    """The step in which it finished, was refused, or was aborted."""
    left_in: str = ""
    """The phase in which it was aborted."""
    last_run: int = 0
    late_outputs: int = 0
    beside: list[str] = field(default_factory=list)
    """The requests that shared a step with it."""
    states: list[str] = field(default_factory=list)


@dataclass
class Misread:
    """The first read of a wrong slot, from which all later ones may follow."""

    words: str
    layer: str
    after: str
    """What had just given the request its blocks, if anything: a cache hit, or a load."""


@dataclass
class Log:
    fates: dict[str, Fate] = field(default_factory=dict)
    impossible: str = ""
    spoilt_drafts: str = ""
    """How the drafter first read a wrong slot of its own cache."""
    misread: Misread | None = None
    stalled: bool = False
    stalled_in: str = ""
    """The phase of the oldest request that has not ended."""
    held: str = ""
    reached: dict[str, int] = field(default_factory=dict)
    story: list[str] = field(default_factory=list)
    """The first steps, in words, if an invariant is broken or the engine died."""
