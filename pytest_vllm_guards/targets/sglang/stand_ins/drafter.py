"""In place of the n-gram corpus, which SGLang compiles from C++ as it starts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy

from . import script


class ScriptedCorpus:
    def __init__(self, *, draft_token_num: int, **_: object) -> None:
        self._width = draft_token_num

    def batch_get(
        self, names: Sequence[str], tails: Sequence[Sequence[int]], lengths: Sequence[int]
    ) -> tuple[Any, Any]:
        """A chain from each request's last token. The places after it are linked to nothing."""
        tokens = numpy.zeros((len(names), self._width), numpy.int64)
        ancestors = numpy.tile(numpy.eye(self._width, dtype=numpy.int64), (len(names), 1, 1))
        for row, request in enumerate(script.running):
            generated = lengths[row] - len(request.origin_input_ids)
            draft = script.steering_of(request).draft(generated, self._width - 1)
            chain = [tails[row][-1], *draft][: self._width]
            tokens[row, : len(chain)] = chain
            ancestors[row, : len(chain), : len(chain)] = numpy.tri(len(chain))
        return tokens.ravel(), ancestors.ravel()

    def _learn_nothing(self, *_: object) -> None:
        pass

    batch_put = erase_match_state = reset = synchronize = _learn_nothing
