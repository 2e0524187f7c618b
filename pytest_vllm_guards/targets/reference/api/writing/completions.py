"""The replies of `/v1/completions`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from .....contract import Scored
from ...detokenizer import Delta, Output
from ..bodies import Completion
from .writer import ChoicesWriter, Document


class Completions(ChoicesWriter[Completion]):
    id_prefix = "cmpl-"
    whole_object = chunk_object = "text_completion"

    def choice(self, body: Completion, output: Output) -> Document:
        deltas = self.deltas(body, output)
        text, scored = "".join(it.text for it in deltas), [x for it in deltas for x in it.scored]
        whole = self.piece(body, Delta(text, output.job.output, scored), 0)
        return {**whole, "finish_reason": output.finish_reason}

    def pieces(self, body: Completion, output: Output) -> Iterator[Document]:
        offset = 0
        for delta in self.deltas(body, output):
            yield self.piece(body, delta, offset)
            offset += sum(len(self.spelt(each.token)) for each in delta.scored)
        yield {"text": "", "logprobs": None, "finish_reason": output.finish_reason}

    def deltas(self, body: Completion, output: Output) -> list[Delta]:
        if not body.echo:
            return output.deltas
        tokens = list(output.job.request.prompt_token_ids or ())
        given = body.prompt if isinstance(body.prompt, list) else [body.prompt]
        # A text is echoed as it was sent, since decoding loses special tokens and a first space.
        sent = (it for it in given if isinstance(it, str) and self.tokenizer.encode(it) == tokens)
        prompt = next(sent, self.tokenizer.decode(tokens))
        return [Delta(prompt, [], output.job.prompt_scored), *output.deltas]

    def piece(self, body: Completion, delta: Delta, offset: int) -> Document:
        logprobs = None if body.logprobs is None else self.columns(delta.scored, offset)
        return {"text": delta.text, "logprobs": logprobs, **self.ids(body, delta.tokens)}

    def columns(self, scored: Sequence[Scored], offset: int) -> Document:
        tokens = [self.spelt(each.token) for each in scored]
        return {
            "tokens": tokens,
            "token_logprobs": [each.logprob for each in scored],
            "top_logprobs": list(map(self.alternatives, scored)),
            "text_offset": list(itertools.accumulate(map(len, tokens), initial=offset))[:-1],
        }

    def alternatives(self, scored: Scored) -> Document | None:
        """With the sampled token, also where it is not among the likeliest."""
        if scored.logprob is None:
            return None
        pairs = (*scored.top, (scored.token, scored.logprob))
        return {self.spelt(token): logprob for token, logprob in pairs}

    def spelt(self, token: object) -> str:
        return str(self.entry(token, None)["token"])
