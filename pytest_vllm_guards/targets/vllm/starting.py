"""Starts the engine for a `Config`, and sees to it that it runs as it was asked to."""

from __future__ import annotations

import importlib.util
import os
from typing import TYPE_CHECKING

from ...contract import Config, Rejected, Request, Unsupported
from ...errors import GuardsError
from ..weightless import shared
from . import arguments, tiny_models, variables, worker_choice
from .compat import imports
from .frontends.offline import OfflineFrontEnd
from .options import Options
from .probes import witness

if TYPE_CHECKING:
    from .frontends.served import ServedFrontEnd

TRITON = "triton==3.9.0"  # Pinned, because interpreter.py patches private parts of it.
_FAVOURED = 64


class Start:
    """One start of the engine. Nothing runs until `open`."""

    front: OfflineFrontEnd | ServedFrontEnd
    facts: witness.Facts

    def __init__(self, config: Config, options: Options) -> None:
        shared.begin()
        os.environ.update(variables.for_config(config, options.frontend))
        self.config, self.options = config, options
        self.worker = worker_choice.for_config(config, options)
        self.arguments = arguments.of(config, options, self.worker)
        self.steered = False
        """The model's logits follow `Request.logits`."""

    def open(self) -> Start:
        """Returns the start that serves, which need not be this one."""
        if plain := tiny_models.PLAIN.get(self.config.task):
            if not self._open_tiny_model(plain):
                # Started to chat, it lacks the task's route too, and each check can see that.
                return Start(Config(task="chat"), self.options).open()
        elif self.worker.kind == "adapted" and self.config.sampler:
            self._open_with_sampler()
        else:
            self._open()
        self.facts = witness.facts()
        self._check_facts()
        return self

    def server(self, frontend: str) -> ServedFrontEnd:
        # Not at the top: importing a worker must need no library but the engine's.
        from .frontends.served import ServedFrontEnd

        task, rust = self.config.task, frontend == "rust"
        try:
            imports.import_engine(serving=True)
            return ServedFrontEnd(self.arguments, rust=rust, paced=bool(task) and not rust)
        except (ImportError, RuntimeError) as error:
            if not task:
                raise
            wanted = self.config.parser or f"a model for {task}"
            raise Unsupported(f"the server does not start with {wanted}: {error}") from None

    def _open(self) -> None:
        frontend, is_own = self.options.frontend, self.worker.kind == "own"
        is_offline = frontend == "offline" and not self.config.task
        self.front = OfflineFrontEnd(self.arguments) if is_offline else self.server(frontend)
        trial = Request([1, 2, 3], {"max_tokens": 2}, logits={_FAVOURED: 100.0})
        reply = self.front.generate(trial)
        self.steered = not is_own or list(reply.token_ids or ()) == [_FAVOURED] * 2
        if is_own and self.config.routing and reply.routing is None:
            raise Unsupported("the engine's own worker returns no routing rows")

    def _open_with_sampler(self) -> None:
        """The engine has served without its runner by now, so a failure here is the runner's."""
        if importlib.util.find_spec("triton") is None:
            raise Unsupported(
                f"vLLM's sampler needs Triton: install {TRITON} beside the engine, "
                "as `vllm-guards env` does"
            )
        trial = Request([1, 2, 3], {"max_tokens": 1, "top_k": 5, "top_p": 0.9})
        try:
            self._open()
            # So that a gap in the interpreter is not held against the engine.
            shared.once_a_run("kernels", lambda: self.front.generate(trial).text)
        except Exception as error:
            raise Unsupported(f"vLLM's model runner does not run on this CPU: {error}") from error

    def _open_tiny_model(self, plain: Request) -> bool:
        """False if the server does not have the task's route."""
        try:
            self.front = front = self.server(self.options.frontend)
        except Unsupported:
            if self.options.frontend != "rust" or not plain.route:
                raise
            # If the other front end starts with it, the fault is not in the kit's model.
            self.server("python").close()
            return False
        try:
            front.generate(plain)
        except Rejected as error:
            if not plain.route or front.has_answered_at(plain.route):
                raise Unsupported(f"it refuses the model for {self.config.task}: {error}") from None
            front.close()
            return False
        return True

    def _check_facts(self) -> None:
        facts, config = self.facts, self.config
        if self.worker.kind != "own" and facts.worker != self.arguments["worker_cls"]:
            raise GuardsError(f"the platform put {facts.worker} in place; run it with worker=own")
        if not facts.schedules_any_prompt:
            raise GuardsError(
                "the engine turned chunked prefill off, so a long prompt would wait for ever. Set "
                f"max_num_batched_tokens in engine_args to {facts.context_length}"
            )
        if facts.refusal:
            raise Unsupported(f"the engine refuses to start with speculation: {facts.refusal}")
        if config.draft_length and not facts.speculation:
            raise Unsupported("the engine turned speculation off")
        if config.async_scheduling not in (None, facts.async_scheduling):
            turned = "on" if facts.async_scheduling else "off"
            raise Unsupported(f"the engine turned async scheduling {turned}")
