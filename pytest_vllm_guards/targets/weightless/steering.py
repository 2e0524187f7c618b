"""How a request's script reaches the engine's core: as one of its extra arguments, or in a file."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...contract import Request
from .shared import shared

_KEY, _FILE = "vllm_guards", "steering"


class Steering(NamedTuple):
    logit_rows: Sequence[Mapping[int, float]] = ()
    """After n output tokens, row n. The last is repeated."""
    drafts: Sequence[Sequence[int]] = ()
    ticket: int = 0
    """The number under which the core notes the request's steps, or 0."""
    says: Sequence[int] = ()
    """The model's tokens. The last is repeated."""
    pace: Sequence[int] = ()

    @property
    def logits(self) -> Mapping[int, float]:
        return self.wanted(0)

    def wanted(self, generated: int, opening: Sequence[int] = ()) -> Mapping[int, float]:
        """The logits after so many output tokens. Empty where the model is free.

        Inside the prompt the count is negative.
        """
        if generated < 0 and self.logit_rows:
            return self.logit_rows[generated % len(self.logit_rows)]
        generated = max(0, generated)
        if self.says:
            return {self.says[min(generated, len(self.says) - 1)]: 100.0}
        if self.logit_rows:
            return self.logit_rows[min(generated, len(self.logit_rows) - 1)]
        return {opening[generated]: 100.0} if generated < len(opening) else {}

    def draft(self, generated: int, most: int = 0) -> Sequence[int]:
        """A pace is kept by drafts that are right, of `most` tokens at most."""
        if self.drafts:
            return self.drafts[generated % len(self.drafts)]
        if not self.pace:
            return ()
        ends = itertools.accumulate(itertools.cycle(self.pace))
        last = next(end for end in ends if end > generated) - 1  # The model adds that one itself.
        rows = map(self.wanted, range(generated, min(last, generated + most)))
        return [max(row, key=row.__getitem__) for row in rows if row]


def tokens_of(request: Request, tokenizer: Any) -> list[int]:
    """What the model is to say, with the token that ends it."""
    if request.says:
        return [*tokenizer.encode(request.says, add_special_tokens=False), tokenizer.eos_token_id]
    return [*request.emits, tokenizer.eos_token_id] if request.emits else []


def extra_arguments(request: Request, ticket: int, says: Sequence[int] = ()) -> dict[str, str]:
    rows = [list(row.items()) for row in request.logit_rows or filter(None, [request.logits])]
    if not rows and not ticket and not says:
        return {}
    return {_KEY: json.dumps([rows, request.drafts, ticket, says, request.pace])}


@contextlib.contextmanager
def on_file(extra: Mapping[str, str]) -> Iterator[None]:
    """For a request that is served alone, since a route may drop its extra arguments."""
    if extra:
        shared(f"{_FILE}.new").write_text(extra[_KEY])
        shared(f"{_FILE}.new").replace(shared(_FILE))
    try:
        yield
    finally:
        shared(_FILE).unlink(missing_ok=True)


def steering_in(extra: Any) -> Steering:
    """A check may have put anything in the place of the extra arguments."""
    given = extra.get(_KEY) if isinstance(extra, Mapping) else None
    with contextlib.suppress(FileNotFoundError):
        given = given or shared(_FILE).read_text()
    if not given:
        return Steering()
    rows, *rest = json.loads(given)
    return Steering([dict(row) for row in rows], *rest)
