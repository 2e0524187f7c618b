"""Configures the installed vLLM for each group of checks, and says what really ran."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import pkgutil
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ...checks.scenario import Misfit
from ...contract import (
    Capability,
    Config,
    Description,
    Draw,
    GrammarCall,
    Rejected,
    Reply,
    Request,
    Target,
    Unsupported,
)
from ...contract.stepping import Schedule, Stepper
from ...errors import GuardsError
from ...isolation import misfits, tracebacks
from ..tokens import token_facts
from ..weightless import late_imports, messages, model, preload, shared, spy
from ..weightless.options import matching_parsers
from . import arguments, parts, plugins, tasks, variables
from .compat import grammars, imports, parameters, parsers, release, routes, server
from .frontends.offline import OfflineFrontEnd
from .options import Options
from .probes import generators, witness

if TYPE_CHECKING:
    from .frontends.served import ServedFrontEnd

TRITON = "triton==3.9.0"  # Pinned, because interpreter.py patches private parts of it.
_GRAMMAR_BACKENDS = ("xgrammar", "guidance", "outlines")
_WORKERS = {
    "scripted": f"{__package__}.workers.scripted.ScriptedWorker",
    "adapted": f"{__package__}.workers.adapted.AdaptedWorker",
}
_ORACLE = f"{__package__}.workers.oracle.OracleWorker"
_OF_THE_MODEL = ("tokenizer", "tokenizer_mode", "hf_overrides", "logits_processors")
_FAVOURED = 64
_MOST_INTERPRETED_ROWS = 1024  # A real vocabulary is so slow there that it looks like a hang.


class VllmTarget(Target):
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
    ) -> None:
        self._options = Options(
            package, platform, preload, worker, model, engine_args, frontend, parsers, harmless
        )
        self.fork_safe = self.own_worker_forks or worker != "own"  # type: ignore[misc]

    def prepare(self) -> None:
        given = self._options
        os.environ[release.PACKAGE_VARIABLE] = given.package
        messages.declare_harmless(given.harmless)
        scratch = Path(tempfile.mkdtemp())
        variables.apply(scratch, forks=self.fork_safe, own_worker=given.own_worker)
        self._kernels_tried, self._routes = scratch / "kernels-tried", scratch / "routes.json"
        preload.install(given.preload, scratch / "preload")
        if importlib.util.find_spec(given.package) is None:
            raise GuardsError(
                f"{sys.executable} has no {given.package}. Make an environment with "
                "`vllm-guards env DIR vllm`, and pass --vllm-guards-python=DIR/bin/python. "
                "For a fork with another name, add --vllm-guards-option=package=NAME"
            )
        installed = plugins.platform_plugins()
        self._own_platform = given.platform == "own" or (
            given.platform == "auto" and (given.own_worker or bool(installed))
        )
        plugins.install(
            scratch / "plugins",
            stand_in_platform=not self._own_platform,
            own_worker=given.own_worker,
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
        self._parsers = matching_parsers(given.parsers, lambda: parsers.listed(given.engine_args))
        self._kind, self._worker_class, self._stand_ins = _resolved(given.worker)
        if not self._own_platform and not given.own_worker:  # A plugin's patches depend on order.
            late_imports.learn(scratch / "late-imports")

    def start(self, config: Config) -> Description:
        shared.begin()
        self._choose_worker(config)
        is_first = config == Config() and not self._routes.exists()
        with routes.read_meanwhile(self._routes) if is_first else contextlib.nullcontext():
            if self._kind == "adapted" and config.sampler:
                self._start_with_sampler(config)
            elif config.task:
                config = self._open_for_a_task(config)
            else:
                self._open(config)
        facts = self._facts = witness.facts()
        if self._kind != "own" and facts.worker != self._started_with["worker_cls"]:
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
        self._tokenizer = self._front.tokenizer(facts.tokenizer)
        late_imports.note()
        if config.task:
            return tasks.described(self._describe({}), config, self._options, self._started_with)
        return self._describe(self._surface())

    def _choose_worker(self, config: Config) -> None:
        if self._kind == "auto":
            if config.sampler and self._own_platform:
                raise Unsupported("this platform's sampler runs only with worker=own")
            self._kind = "adapted" if config.sampler else "scripted"
            self._worker_class = _WORKERS[self._kind]
        elif self._kind == "scripted" and config.sampler:
            raise Unsupported("a scripted worker has no sampler to judge; try worker=own")
        folder = self._options.model
        if self._kind == "adapted" and folder and model.rows_of(folder) > _MOST_INTERPRETED_ROWS:
            raise Unsupported(
                "this vocabulary is too large for Triton's interpreter; try worker=own"
            )

    def _open(self, config: Config) -> None:
        self._started_with = self._arguments(config)
        self._front = self._front_end(config)
        trial = Request([1, 2, 3], {"max_tokens": 2}, logits={_FAVOURED: 100.0})
        reply = _served(self._front, trial)
        self._steered = self._kind != "own" or list(reply.token_ids or ()) == [_FAVOURED] * 2
        if self._kind == "own" and config.routing and reply.routing is None:
            raise Unsupported("the engine's own worker returns no routing rows")

    def _open_for_a_task(self, config: Config) -> Config:
        """A server without the task's route is started to chat, so that each check can see that."""
        if (plain := tasks.plain(config)) is None:
            self._open(config)
            return config
        self._started_with, self._steered = self._arguments(config), False
        try:
            self._front = front = self._server(config)
        except Unsupported:
            if self._options.frontend != "rust" or not plain.route:
                raise
            # If the other front end starts with it, the fault is not in the kit's model.
            self._server(config, rust=False).close()
            return self._open_for_a_task(Config(task="chat"))
        try:
            _served(front, plain)
        except Rejected as refusal:
            if not plain.route or front.has_answered_at(plain.route):
                raise Unsupported(f"it refuses the model for {config.task}: {refusal}") from None
            front.close()
            return self._open_for_a_task(Config(task="chat"))
        return config

    def _front_end(self, config: Config) -> OfflineFrontEnd | ServedFrontEnd:
        if self._options.frontend == "offline" and not config.task:
            return OfflineFrontEnd(self._started_with)
        return self._server(config)

    def _server(self, config: Config, **changes: bool) -> ServedFrontEnd:
        # Not at the top: importing a worker must need no library but the engine's.
        from .frontends.served import ServedFrontEnd

        if not config.task:
            return ServedFrontEnd(self._started_with, **self._serving(config))
        try:
            imports.import_engine(serving=True)
            return ServedFrontEnd(self._started_with, **self._serving(config) | changes)
        except (ImportError, RuntimeError) as error:
            wanted = config.parser or f"a model for {config.task}"
            raise Unsupported(f"the server does not start with {wanted}: {error}") from None

    def _serving(self, config: Config) -> dict[str, bool]:
        rust = self._options.frontend == "rust"
        return {"rust": rust, "paced": bool(config.task) and not rust}

    def _start_with_sampler(self, config: Config) -> None:
        """The engine has served without its runner by now, so a failure here is the runner's."""
        if importlib.util.find_spec("triton") is None:
            raise Unsupported(
                f"vLLM's sampler needs Triton: install {TRITON} beside the engine, "
                "as `vllm-guards env` does"
            )
        try:
            self._open(config)
            # Once a run, so that a gap in the interpreter is not held against the engine.
            if not self._kernels_tried.exists():
                trial = Request([1, 2, 3], {"max_tokens": 1, "top_k": 5, "top_p": 0.9})
                _served(self._front, trial)
                self._kernels_tried.touch()
        except Exception as error:
            raise Unsupported(f"vLLM's model runner does not run on this CPU: {error}") from error

    def generate(self, request: Request) -> Reply:
        reply = _served(self._front, request)
        is_drafted = request.drafts and "regex" in request.params and (reply.token_ids or ())[2:]
        if is_drafted and not witness.drafts_were_taken():
            # Some schedulers ask only while a step is in flight, and the kit's take no time.
            raise Misfit("the engine never asked the kit's worker for its drafts")
        return reply

    def generate_batch(self, requests: Sequence[Request]) -> Sequence[Reply | Exception]:
        if self._kind != "scripted" and any(each.logits != requests[0].logits for each in requests):
            raise Unsupported("with this worker the requests of a batch share their logits")
        return self._front.serve(requests)

    def stepper(self, schedule: Schedule) -> Stepper:
        from .frontends.stepped import SteppedFrontEnd

        given = server.for_the_library(self._options.engine_args)
        given = {k: v for k, v in given.items() if k not in _OF_THE_MODEL}
        own = {"model": self._stepped_model, "enforce_eager": True, "worker_cls": _ORACLE}
        try:
            return SteppedFrontEnd(schedule, {**given, **own})
        except Exception as error:
            if misfits.of_exception(tracebacks.raised(traceback.format_exc())):
                raise
            raise Unsupported(f"the engine does not start with these settings: {error!r}") from None

    @functools.cached_property
    def _stepped_model(self) -> str:
        return str(model.write_model(Path(tempfile.mkdtemp()), model.ARCHITECTURE, experts=False))

    def grammar_calls(self) -> Sequence[GrammarCall]:
        return spy.take_calls()

    def draw(self, generator: str, per_entry: int) -> Draw:
        return generators.draw(generator, per_entry, self._tokenizer, self._facts.vocab_size)

    def hand_to_grammar(self, backend: str, token_ids: Sequence[int]) -> None:
        if not isinstance(self._front, OfflineFrontEnd):
            raise Unsupported("a server's grammars are out of reach: use frontend=offline")
        try:
            grammar = grammars.letters_grammar(backend, self._front.config, self._tokenizer)
        except (ImportError, TypeError, ValueError) as error:
            raise Unsupported(f"the kit cannot make a grammar of {backend}: {error!r}") from None
        grammar.validate_tokens(list(token_ids))

    def _spell(self, steps: Sequence[Sequence[Request]]) -> dict[str, Any]:
        from .frontends import scripts

        return scripts.spell(steps, self._options.frontend)

    def _run_script(self, config: Config, form: str, file: str) -> tuple[int, str]:
        from .frontends import scripts

        shared.begin()
        self._choose_worker(config)
        if config.task and form != "server":
            raise Unsupported("the checks of a task ran on the server")
        return scripts.run(form, file, self._arguments(config), **self._serving(config))

    def front_end_seconds(self) -> float:
        return self._front.cpu_seconds()

    def _arguments(self, config: Config) -> dict[str, Any]:
        worker = arguments.Worker(self._kind, self._worker_class, self._adds_embeddings())
        return arguments.of(config, self._options, worker)

    def _adds_embeddings(self) -> bool:
        """Elsewhere they are for the user to turn on: not every platform and worker has them."""
        given = self._options
        ours = not self._own_platform and not given.own_worker and given.frontend != "rust"
        return ours and (given.worker == "auto" or self._kind == "scripted")

    def _capabilities(self) -> set[Capability]:
        given, facts = self._options, self._facts
        # Under `auto` another start brings whichever worker a check needs.
        scripted = given.worker == "auto" or self._kind == "scripted"
        made_up = given.model is None and "tokenizer" not in given.engine_args
        asked_for_embeddings = given.engine_args.get("enable_prompt_embeds", False)
        holds = {
            Capability.STREAMING: given.frontend != "offline",
            Capability.HANG_UP: given.frontend != "offline",
            Capability.ROUTES: True,  # A task brings the server, whatever the option says.
            Capability.SAYS: scripted,
            # A worker of the user's stands in for what a platform's scheduler needs of it.
            Capability.STEPPING: given.worker in ("auto", "scripted"),
            Capability.CHAT: made_up or getattr(self._tokenizer, "chat_template", None),
            Capability.EMBEDDINGS: self._adds_embeddings()
            or (asked_for_embeddings and given.frontend != "rust"),
            Capability.OFFSETS: parameters.knows_offsets(),
            Capability.ROUTING: parameters.knows_offsets()
            and (facts.has_experts or (given.model is None and not given.own_worker))
            and (scripted or given.own_worker),
            Capability.LOGITS: self._steered,
            Capability.DRAFTS: scripted,
            # Two engines at once need not fit on a device.
            Capability.SEVERAL: scripted or self.own_worker_forks,
            Capability.VOCAB_COST: made_up and (scripted or self.own_worker_forks),
        }
        return {each for each in Capability if holds.get(each, True)}

    def _surface(self) -> dict[str, Any]:
        """Which checks there are follows from this, whichever start they then run on."""
        return {**self._front.surface(), **routes.surface(self._routes), "parsers": self._parsers}

    def _describe(self, surface: Mapping[str, Any]) -> Description:
        facts = self._facts
        ran, replaced = parts.ran_and_replaced(
            facts, self._options, self._kind, steered=self._steered
        )
        notices = [release.out_of_range(), routes.misfit(self._routes), *messages.notices()]
        return Description(
            name=release.package(),
            version=release.module().__version__,
            capabilities=self._capabilities(),
            context_length=facts.context_length,
            grammar_backends=_GRAMMAR_BACKENDS,
            generators=generators.NAMES,
            absent_programs=generators.absent_programs(),
            ran={"front end": self._front.name, **ran},
            replaced=replaced,
            code=[release.package(), *plugins.packages()],
            admission_caveat=facts.admission_caveat,
            stand_ins=[f"{__package__}.workers", *self._stand_ins],
            cpu_only=self._kind != "own",
            never_had=[] if parameters.has_any_offset() else [Capability.OFFSETS],
            notices=[*filter(None, notices)],
            **surface,
            **token_facts(
                self._tokenizer.get_vocab(),
                self._tokenizer.get_added_vocab().values(),
                facts.vocab_size,
            ),
        )


def _served(front: OfflineFrontEnd | ServedFrontEnd, request: Request) -> Reply:
    (answer,) = front.serve([request])
    if isinstance(answer, Exception):
        raise answer
    return answer


def _resolved(worker: str) -> tuple[str, str | None, list[str]]:
    """The worker's kind, its class if the kit is to name one, and the user's modules in it."""
    if "." not in worker:
        return worker, _WORKERS.get(worker), []
    try:
        found = pkgutil.resolve_name(worker)
    except (ImportError, AttributeError) as error:
        raise GuardsError(f"{sys.executable} finds no worker {worker}: {error}") from None
    ancestors = [release.qualified(each) for each in getattr(found, "__mro__", ())]
    for kind, base in _WORKERS.items():
        if base in ancestors:
            users = found.__mro__[: ancestors.index(base)]
            return kind, ancestors[0], sorted({each.__module__ for each in users})
    raise GuardsError(
        f"{worker} is no subclass of the kit's ScriptedWorker or AdaptedWorker. For a worker that "
        f'runs a model, pass worker=own and engine_args={{"worker_cls": "{worker}"}}'
    )
