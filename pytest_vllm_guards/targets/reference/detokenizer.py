"""From a completion's tokens to its text, a step at a time."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from ...contract import Scored
from .jobs import Job
from .tokenizer import Tokenizer


@dataclasses.dataclass(frozen=True)
class Delta:
    """What one step adds to a completion."""

    text: str
    tokens: list[int]
    scored: list[Scored]


@dataclasses.dataclass(frozen=True)
class Output:
    """One completion, as the front end has it."""

    job: Job
    deltas: list[Delta]
    stop: str | None
    """The stop string that ended it."""

    @property
    def text(self) -> str:
        return "".join(each.text for each in self.deltas)

    @property
    def finish_reason(self) -> str:
        return "stop" if self.job.stopped else "length"


def held_back(text: str, marker: str) -> int:
    """How much of the text's end may yet become the marker."""
    return max(n for n in range(len(marker) or 1) if text.endswith(marker[:n]))


def text_of(tokenizer: Tokenizer, job: Job, count: int | None = None) -> str:
    """What the output, or so many of its tokens, adds to the text of the prompt."""
    tokens = job.output[:count]
    if not job.request.skip_special_tokens:
        return b"".join(map(tokenizer.bytes_of, tokens)).decode(errors="replace")
    return tokenizer.continuation(tokens)


class Detokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    def output(self, job: Job, stream: bool) -> Output:
        whole, stop = self.cut(self.text(job, len(job.output)), job.request.stop)
        if stop and job.request.include_stop_str_in_output:
            whole += stop
        ends = list(self.step_ends(job)) if stream else []
        deltas, sent = [], 0
        for start, end in itertools.pairwise([0, *ends, len(job.output)]):
            text = whole if end == len(job.output) else self.sure(job, end)
            deltas.append(Delta(text[sent:], job.output[start:end], job.scored[start:end]))
            sent = max(sent, len(text))
        return Output(job, deltas, stop)

    def text(self, job: Job, count: int) -> str:
        return text_of(self.tokenizer, job, count)

    def step_ends(self, job: Job) -> Iterator[int]:
        """How many tokens there are after each step but the last."""
        ends = itertools.accumulate(itertools.cycle(job.request.pace or [1]))
        return itertools.takewhile(lambda end: end < len(job.output), ends)

    def sure(self, job: Job, count: int) -> str:
        """The text of so many tokens, less a character or a stop string that may be unfinished."""
        text = self.text(job, count).rstrip("\ufffd")
        unsure = max((held_back(text, each) for each in job.request.stop), default=0)
        return text[: len(text) - unsure]

    def cut(self, text: str, stops: Sequence[str]) -> tuple[str, str | None]:
        """The text before the first stop string, and that string."""
        stop = min((each for each in stops if each in text), key=text.index, default=None)
        return (text, None) if stop is None else (text[: text.index(stop)], stop)
