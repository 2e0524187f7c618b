"""The installed vLLM, as the kit drives it."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from ...checks.scenario import Misfit
from ...contract import STEPPED, Capability, Config, Description, Draw, Reply, Request, Unsupported
from ...contract.stepping import Schedule, Stepper
from ...errors import GuardsError
from ..http.dialects import DIALECTS
from ..weightless import late_imports, messages, preload
from ..weightless.target import WeightlessTarget
from . import chat_arguments, families, plugins, stepping_flags, variables, worker_choice
from .compat import grammars, imports, parsers, release, routes, server
from .description import describe
from .frontends.offline import OfflineFrontEnd
from .options import Options
from .probes import generators, witness
from .starting import Start


class VllmTarget(WeightlessTarget):
    """docs/vllm.md describes the options."""

    own_worker_forks: ClassVar[bool] = False
    """A subclass whose own worker stays on the CPU may set this, for much quicker restarts."""

    def __init__(
        self,
        *,
        engine_args: Mapping[str, Any] | None = None,
        frontend: str = "offline",
        package: str = "vllm",
        platform: str = "auto",
        preload: str | Sequence[str] = (),
        worker: str = "auto",
        model: str | os.PathLike[str] | None = None,
        parsers: str | Sequence[str] = (),
        harmless: str | Sequence[str] = (),
        connector: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        shared = (engine_args, model, parsers, preload, harmless)
        self._options = Options(*shared, frontend, package, platform, worker, connector)
        self.fork_safe = self.own_worker_forks or worker != "own"  # type: ignore[misc]

    def prepare(self) -> None:
        given = self._options
        os.environ[release.PACKAGE_VARIABLE] = given.package
        messages.declare_harmless(given.harmless)
        scratch = Path(tempfile.mkdtemp())
        variables.apply(scratch, forks=self.fork_safe, own_worker=given.own_worker)
        self._routes = scratch / "routes.json"
        preload.install(given.preload, scratch / "preload")
        if importlib.util.find_spec(given.package) is None:
            raise GuardsError(
                f"{sys.executable} has no {given.package}. Make an environment with "
                "`vllm-guards env DIR vllm`, and pass --vllm-guards-python=DIR/bin/python. "
                "For a fork with another name, add --vllm-guards-option=package=NAME"
            )
        installed = plugins.platform_plugins()
        if given.platform == "auto":
            given.platform = "own" if given.own_worker or installed else "stand-in"
        stand_in = given.platform == "stand-in"
        plugins.install(
            scratch / "plugins", stand_in_platform=stand_in, own_worker=given.own_worker
        )
        imports.import_engine(serving=given.frontend != "offline")
        if not release.module("platforms").current_platform.device_type:
            raise GuardsError(
                f"{given.package} found no platform of its own: no device, and no active plugin "
                f"(installed: {', '.join(installed) or 'none'}). With platform=stand-in and "
                "worker=auto it needs neither"
            )
        if given.frontend == "rust" and server.rust_binary() is None:
            raise GuardsError(f"this {given.package} has no Rust front end")
        self._parsers = given.matching_parsers(lambda: parsers.listed(given.engine_args))
        learns = self._needs_syntaxes()
        self._syntaxes = chat_arguments.syntaxes(Config(), given, {}) if learns else {}
        worker_choice.named(given.worker)  # A wrong one is the user's error, not that of a start.
        for each in given.connector:
            stepping_flags.check_connector(each)
        if stand_in and not given.own_worker:  # A plugin's patches depend on the order of imports.
            late_imports.learn(scratch / "late-imports")

    def start(self, config: Config) -> Description:
        reads = self._needs_routes() and config == Config() and not self._routes.exists()
        with routes.read_meanwhile(self._routes) if reads else contextlib.nullcontext():
            start = self._start = Start(config, self._options).open()
        self._front = start.front
        late_imports.note()
        if config.task == "chat":
            syntaxes = chat_arguments.syntaxes(config, self._options, start.arguments)
            return self._described(syntaxes=syntaxes, routes=[*DIALECTS["vllm"].token_routes])
        if config.task:
            return self._described()
        # Which checks there are follows from this, whichever start they then run on.
        surface = start.front.surface() | routes.surface(self._routes)
        surface["families"] = families.offered(self._options)
        return self._described(parsers=self._parsers, syntaxes=self._syntaxes, **surface)

    def generate(self, request: Request) -> Reply:
        reply = super().generate(request)
        is_drafted = request.drafts and "regex" in request.params and (reply.token_ids or ())[2:]
        if is_drafted and not witness.drafts_were_taken():
            # Some schedulers ask only while a step is in flight, and the kit's take no time.
            raise Misfit("the engine never asked the kit's worker for its drafts")
        return reply

    def generate_batch(self, requests: Sequence[Request]) -> Sequence[Reply | Exception]:
        differ = any(each.logits != requests[0].logits for each in requests)
        if differ and self._start.worker.kind == "own":
            raise Unsupported("with this worker the requests of a batch share their logits")
        return super().generate_batch(requests)

    def stepper(self, schedule: Schedule) -> Stepper:
        if schedule.setup.core_only and schedule.setup.handover:
            from .frontends.handover import NixlHandover

            return NixlHandover(schedule, self._options.engine_args)
        if schedule.setup.core_only and schedule.setup.own_connector:
            from .frontends import own_connector

            return own_connector.stepper(
                schedule, self._options.engine_args, self._options.connector
            )
        if schedule.setup.core_only:
            from .frontends.core import SteppedCore

            return SteppedCore(schedule, self._options.engine_args)
        if STEPPED.keys() & schedule.options:
            raise Unsupported("this layout of the cache is played only with core_only")
        from .frontends.stepped import SteppedFrontEnd

        return SteppedFrontEnd(schedule, self._options.engine_args)

    def draw(self, generator: str, per_entry: int) -> Draw:
        tokenizer, rows = self._start.front.own_tokenizer, self._start.facts.vocab_size
        return generators.draw(generator, per_entry, tokenizer, rows)

    def hand_to_grammar(self, backend: str, token_ids: Sequence[int]) -> None:
        if not isinstance(front := self._front, OfflineFrontEnd):
            raise Unsupported("a server's grammars are out of reach: use frontend=offline")
        try:
            grammar = grammars.letters_grammar(backend, front.config, front.own_tokenizer)
        except (ImportError, TypeError, ValueError) as error:
            raise Unsupported(f"the kit cannot make a grammar of {backend}: {error!r}") from None
        grammar.validate_tokens(list(token_ids))

    def _described(self, **facts: Any) -> Description:
        found = describe(self._start, self.fork_safe, **facts)
        if self._options.frontend == "rust" or "middleware" in self._options.engine_args:
            return found
        return dataclasses.replace(found, capabilities={*found.capabilities, Capability.PARSERS})

    def _access(self, config: Config) -> object:
        from . import scripts

        return scripts.access(Start(config, self._options))

    def _run_script(self, config: Config, form: str, words: Sequence[str]) -> tuple[int, str]:
        from . import scripts

        if form == "library":
            return scripts.run_in_the_library(Start(config, self._options), words)
        self._url = self._url or scripts.serve(Start(config, self._options), form)
        return scripts.run(words, self._url)
