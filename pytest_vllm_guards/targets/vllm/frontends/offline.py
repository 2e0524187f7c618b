"""The offline front end: requests go through `LLM`, to an engine core in a process of its own."""

from __future__ import annotations

import itertools
import time
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from ....contract import Choice, EngineDied, InternalError, Rejected, Reply, Request, Scored
from ...weightless import tickets
from ...weightless.errors import is_client_error
from ...weightless.steering import extra_arguments
from ...weightless.target import FrontEnd
from ..compat import parameters, release, server

_QUEUEING = {"generate": "enqueue", "chat": "enqueue_chat"}


class OfflineFrontEnd(FrontEnd):
    def __init__(self, engine_args: Mapping[str, Any]) -> None:
        self._llm = release.module().LLM(**server.for_the_library(engine_args))
        self.name = release.qualified(self._llm)
        self.own_tokenizer = self._llm.get_tokenizer()
        self.config = release.config_of(self._llm.llm_engine)
        self._id: str | None = None  # The newest request's, once it is rendered.
        self._in_core: dict[str, str | None] = {}  # The requests' IDs, by the core's.
        self._finished: dict[str | None, Any] = {}
        engine, core = self._llm.llm_engine, self._llm.llm_engine.engine_core
        add, step = engine.add_request, engine.step
        send, receive = core.add_request, core.get_output

        def note_and_add(request_id: str, *args: Any, **kwargs: Any) -> Any:
            self._id = request_id
            return add(request_id, *args, **kwargs)

        def send_and_note(request: Any) -> None:
            send(request)
            self._in_core[request.request_id] = self._id

        def receive_and_keep() -> Any:
            """`LLM` drops the error with which the core ends a request. The server raises it."""
            received = receive()
            for each in received.outputs:
                if error := server.error_of(each):
                    self._finished[self._in_core.get(each.request_id)] = error
            return received

        def step_and_keep() -> Any:
            """`LLM` drops what has finished when a later step raises."""
            outputs = step()
            for each in outputs:
                if each.finished:
                    self._finished.setdefault(each.request_id, each)
            return outputs

        engine.add_request, engine.step = note_and_add, step_and_keep
        core.add_request, core.get_output = send_and_note, receive_and_keep

    def serve(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        alone = len(requests) == 1
        issued = tickets.issue(requests)
        sent = {
            ticket: self._submit(each, ticket, alone)
            for each, ticket in zip(requests, issued, strict=True)
        }
        unanswered: Exception = InternalError("the engine gave no output for the request")
        if not alone:
            try:
                self._llm.wait_for_completion(use_tqdm=False)
            except Exception as error:
                unanswered = _translated(error, in_engine=True, reached_core=True)
        finished, self._finished, self._in_core = self._finished, {}, {}
        return [
            each
            if isinstance(each, Exception)
            else self._answer(finished.get(each), ticket, unanswered)
            for ticket, each in sent.items()
        ]

    def surface(self) -> dict[str, Any]:
        return {"fields": parameters.fields()}

    def cpu_seconds(self) -> float:
        return time.process_time()

    def _submit(self, request: Request, ticket: int, alone: bool) -> str | Exception:
        """Serve a lone request; only queue one of a batch. Returns its ID, or why it failed."""
        self._id = None
        method, prompt, params, keywords = parameters.library_call(request)
        send = getattr(self._llm, method if alone else _QUEUEING[method])
        if request.form == "embeddings":
            prompt["prompt_embeds"] = self._embeddings(len(request.prompt))
            if "prompt_is_token_ids" not in prompt:  # With that mask a prompt has both.
                del prompt["prompt_token_ids"]
        extra = extra_arguments(request, ticket)
        try:
            send([prompt], parameters.sampling_params(params, extra), use_tqdm=False, **keywords)
        except Exception as error:
            tickets.withdraw(ticket)
            reached_core = self._id in self._in_core.values()
            told = _translated(error, in_engine=bool(self._id), reached_core=reached_core)
            if told is error and not alone:  # If the batch then hangs, this says why.
                traceback.print_exc()
            return told
        return str(self._id)

    def _embeddings(self, count: int) -> Any:
        import torch

        model = self.config.model_config
        return torch.zeros((count, model.get_hidden_size()), dtype=model.dtype)

    def _answer(self, output: Any, ticket: int, unanswered: Exception) -> Reply | Exception:
        if output is None:
            return unanswered
        if isinstance(output, Exception):
            told = _translated(output, in_engine=True, reached_core=True)
            return told if isinstance(told, Rejected) else InternalError(repr(output))
        ends = {each.finish_reason for each in output.outputs}
        if not ends or ends & {"error", "abort"}:
            return InternalError(f"the engine ended the request with {sorted(map(str, ends))}")
        completions = sorted(output.outputs, key=lambda each: each.index)
        first, prompt = completions[0], output.prompt_token_ids or ()
        routing = getattr(first, "routed_experts", None)
        reply = Reply(
            token_ids=list(first.token_ids),
            text=first.text,
            prompt_length=None if output.prompt_token_ids is None else len(output.prompt_token_ids),
            routing=None if routing is None else routing.tolist(),
            finish_reason=first.finish_reason,
            completions=len(output.outputs),
            logprobs=[len(each or ()) for each in first.logprobs or ()],
            prompt_logprobs=[len(each or ()) for each in output.prompt_logprobs or ()],
            choices=list(map(_choice, completions)),
            scored=[_scored(each.token_ids, each.logprobs) for each in completions],
            prompt_scored=_scored(prompt, output.prompt_logprobs) or None,
            cached_tokens=getattr(output, "num_cached_tokens", None),
        )
        return tickets.with_evidence(reply, ticket)


def _choice(completion: Any) -> Choice:
    return Choice(
        index=completion.index,
        text=completion.text,
        token_ids=list(completion.token_ids),
        finish_reason=completion.finish_reason,
        logprobs=[len(each or ()) for each in completion.logprobs or ()],
    )


def _scored(tokens: Sequence[int], rows: Any) -> list[Scored]:
    """Each row maps IDs to their entries, the token's own among them."""
    found = []
    for token, row in zip(
        itertools.chain(tokens, itertools.repeat(None)), rows or (), strict=False
    ):
        top = {each: entry.logprob for each, entry in (row or {}).items()}
        ranks = [entry.rank for entry in (row or {}).values()]
        found.append(Scored(token, top.get(token), list(top.items()), ranks))
    return found


def _translated(error: Exception, *, in_engine: bool, reached_core: bool) -> Exception:
    if isinstance(error, release.module("v1.engine.exceptions").EngineDeadError):
        return EngineDied("the engine core died")
    if not is_client_error(error, server.http_status(error, in_engine=in_engine)):
        return error
    parameter = getattr(error, "parameter", None)
    return Rejected(str(error), parameter=parameter, reached_core=reached_core)
