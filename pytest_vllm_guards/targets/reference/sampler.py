"""From a row of logits to a token."""

from __future__ import annotations

from collections import Counter

import numpy as np
import numpy.typing as npt

from ...contract import Config, Scored
from .tokenizer import Tokenizer
from .wire import CoreRequest

Logits = npt.NDArray[np.float64]
MAX_LIST = 1024


class Sampler:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.unassigned = np.ones(tokenizer.rows, bool)
        self.unassigned[[each for each in tokenizer.assigned if each < tokenizer.rows]] = False

    def admit(self, request: CoreRequest) -> None:
        """As on a device, a request's values go into buffers of a fixed size and type."""
        numbers = [request.max_tokens, request.min_tokens, request.top_k]
        for values in (numbers, request.allowed_token_ids, request.stop_token_ids):
            np.zeros(MAX_LIST, np.int32)[: len(values)] = values

    def shape(self, logits: Logits, request: CoreRequest, generated: int) -> Logits:
        """What the request itself asks for."""
        logits[list(request.logit_bias)] += list(request.logit_bias.values())
        if request.allowed_token_ids:
            logits[~np.isin(np.arange(len(logits)), request.allowed_token_ids)] = -np.inf
        if generated < request.min_tokens:
            stops = [self.tokenizer.end, *request.stop_token_ids]
            if np.isfinite(np.delete(logits, stops)).any():  # A finished grammar may stop.
                logits[stops] = -np.inf
        return logits

    def penalize(self, logits: Logits, request: CoreRequest, output: list[int]) -> Logits:
        """Only the repetition penalty falls on the prompt too."""
        if (factor := request.repetition_penalty) != 1:
            for token in {*(request.prompt_token_ids or ()), *output}:
                if token < len(logits):
                    logits[token] *= factor if logits[token] < 0 else 1 / factor
        if request.presence_penalty or request.frequency_penalty:
            for token, count in Counter(output).items():
                logits[token] -= request.presence_penalty + count * request.frequency_penalty
        return logits

    def ban(self, logits: Logits, request: CoreRequest, output: list[int]) -> Logits:
        """No token may complete a bad word."""
        for *start, last in request.bad_words:
            if not start or output[-len(start) :] == start:
                logits[last] = -np.inf
        return logits

    def sample(self, logits: Logits, request: CoreRequest, random: np.random.Generator) -> int:
        logits = self.mask(logits, request)
        if not np.isfinite(logits).any():  # Nothing is allowed, so the request ends.
            return int(self.tokenizer.end)
        logits = self.truncate(logits, request)
        if request.temperature == 0:
            return int(logits.argmax())
        return int((logits / request.temperature + random.gumbel(size=len(logits))).argmax())

    def scores(self, logits: Logits, config: Config) -> Logits:
        """What is given as their log-probabilities."""
        if config.logprobs_mode.endswith("logits"):
            return logits
        scores: Logits = logits - np.logaddexp.reduce(logits)
        return scores

    def scored(self, scores: Logits, token: int, others: int | list[int]) -> Scored:
        """With these other tokens, or so many of the likeliest."""
        if isinstance(others, int):
            others = np.argsort(-scores, kind="stable")[:others].tolist() if others else []
        top = [(each, float(scores[each])) for each in others]
        ranks = [1 + int(np.count_nonzero(scores > score)) for _, score in top]
        return Scored(token, float(scores[token]), top, ranks)

    def mask(self, logits: Logits, request: CoreRequest) -> Logits:
        logits[self.unassigned] = -np.inf
        return logits

    def truncate(self, logits: Logits, request: CoreRequest) -> Logits:
        """Min-p, top-k and top-p, each on what the last has left."""
        if request.temperature == 0:
            return logits
        order = np.argsort(-logits, kind="stable")
        weights = np.exp((logits[order] - logits[order[0]]) / request.temperature)
        weights = weights[weights >= request.min_p][: request.top_k or None]
        kept = 1 + int(np.searchsorted(np.cumsum(weights), request.top_p * weights.sum()))
        truncated = logits.copy()
        truncated[order[min(kept, len(weights)) :]] = -np.inf
        return truncated
