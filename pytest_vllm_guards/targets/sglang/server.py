"""SGLang's own server, with its tokenizer manager, scheduler and detokenizer."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from sglang.launch_server import run_server
from sglang.srt.arg_groups.model_override_base import resolving_view
from sglang.srt.constrained.base_grammar_backend import create_grammar_backend
from sglang.srt.entrypoints import http_server
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.runtime_context import get_context, publish
from sglang.srt.server_args import prepare_server_args

from ...contract import Reply, Request, Unsupported
from ...errors import GuardsError
from ...isolation.keeper import children
from ..http.client import free_port
from ..http.dialects import DIALECTS
from ..http.discovery import row_bytes
from ..weightless import late_imports
from ..weightless.server import MODEL, ForkedServer, cpu_seconds, flags, pace
from ..weightless.shared import shared
from . import probes, tokenizer
from .stand_ins.drafter import ScriptedCorpus


class Server(ForkedServer):
    def __init__(self, arguments: Mapping[str, Any], *, overlap: bool | None, paced: bool) -> None:
        port = free_port()
        own = {"host": "127.0.0.1", "port": port, "served_model_name": MODEL}
        self.arguments = _parsed({**arguments, **own})
        self.settings = resolving_view(self.arguments)
        if overlap == self.settings.disable_overlap_schedule:
            why = " for speculation on a CPU" if self.settings.speculative_algorithm else ""
            raise Unsupported(f"the engine turns its overlap scheduler off{why}")
        self.own_tokenizer = tokenizer.load(self.settings)  # Here, so that each process has it.
        run = functools.partial(_serve, self.arguments, paced)
        super().__init__("sglang serve", DIALECTS["sglang"], port, run)
        size = row_bytes(self.api().generate) if self.settings.enable_return_routed_experts else 0
        self.dialect = dataclasses.replace(self.dialect, row_bytes=size)

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """Known once the scheduler has answered a request."""
        return dict(json.loads(shared("facts").read_text()))

    def serve(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        """Only its own route takes embeddings."""
        if any(it.drafts and it.logit_rows and it.params.get("temperature") for it in requests):
            raise Unsupported("on a CPU SGLang verifies drafts greedily, whatever the temperature")
        routed = (
            dataclasses.replace(each, route="generate") if each.form == "embeddings" else each
            for each in requests
        )
        return super().serve(list(routed))

    def steering_fields(self, request: Request, extra: Mapping[str, str]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        given = request.params.get("custom_params") or {}
        if extra and isinstance(given, Mapping):
            fields["custom_params"] = {**given, **extra}
        if request.form == "embeddings":
            rows = [[0.0] * self.facts["hidden_size"]] * len(request.prompt)
            fields |= {"prompt": None, "input_embeds": rows}
        return fields

    def letters_grammar(self, backend: str) -> Any:
        """One of that backend, outside the scheduler."""
        tokenizer, rows = self.own_tokenizer, self.facts["tokens"]["vocab_size"]
        try:
            publish(self.arguments, role="tokenizer")
            get_context().override("vllm_guards", grammar_backend=backend)
            made = create_grammar_backend(self.arguments, tokenizer, rows, {tokenizer.eos_token_id})
            return made.dispatch_regex("[a-z]+")
        except Exception as error:
            raise Unsupported(f"the kit cannot make a grammar of {backend}: {error!r}") from None

    def cpu_seconds(self) -> float:
        """Of the tokenizer manager and the detokenizer."""
        return cpu_seconds(self._front_end)

    @functools.cached_property
    def _front_end(self) -> list[int]:
        assert self.process.pid is not None
        helpers = set(children(self.process.pid)) - {self.facts["pid"]}
        return [self.process.pid, *helpers]


def _parsed(arguments: Mapping[str, Any]) -> Any:
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        try:
            parsed = prepare_server_args(list(flags(arguments, negatable=False)))
        except SystemExit:
            why = complaint.getvalue().rpartition("error: ")[2].strip()
            raise GuardsError(f"SGLang does not take these arguments: {why}") from None
    parsed.resolve_once()
    return parsed


def _serve(arguments: Any, paced: bool) -> None:
    os.setpgid(0, 0)  # When its scheduler fails, SGLang kills its whole group.
    # Or torch's store would listen on every interface.
    os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = f"file://{tempfile.mkdtemp()}/store"
    # With no warm-up, this call to itself comes before the server listens, and logs a traceback.
    http_server._freeze_gc_after_server_warmup = lambda arguments: None
    probes.install()
    if paced:
        pace(TokenizerManager, "_handle_batch_output", turns=8)
    if resolving_view(arguments).speculative_algorithm:
        from sglang.srt.speculative import ngram_worker

        ngram_worker.NgramCorpus = ScriptedCorpus
        late_imports.note()
    run_server(arguments)
