"""Starts the installed SGLang for each group of checks, and says what really ran."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...contract import Capability, Config, Description, Draw, Request, Unsupported
from ...contract.routes import ROUTES
from ...errors import GuardsError
from ..http import openapi, scripts
from ..weightless import late_imports, messages, preload, shared
from ..weightless.model import tokenizer_file
from ..weightless.scripts import Arguments
from ..weightless.target import WeightlessTarget
from . import arguments, generators, imports, parsers, parts
from .options import Options

if TYPE_CHECKING:
    from .server import Server

_GRAMMAR_BACKENDS = ("xgrammar", "llguidance", "outlines")
_TO_EMBED = Request("", dict(ROUTES["embeddings"].probe), "json", route="embeddings")
# Its operators pick a method by the device.
_CPU_PATH = ("forward_cpu", "forward_native", "torch_native_backend")
# With their defaults, the arguments by which the kit switches a feature on for its checks.
_SWITCHES = dict.fromkeys(
    (
        *("enable_return_routed_experts", "disable_radix_cache", "disable_overlap_schedule"),
        *("speculative_algorithm", "speculative_num_draft_tokens", "grammar_backend"),
        *("speculative_ngram_max_bfs_breadth", "tool_call_parser", "reasoning_parser"),
    ),
    False,
)
_ALWAYS = {
    Capability.TOKENS,
    Capability.TEXT,
    Capability.EMBEDDINGS,
    Capability.OFFSETS,
    Capability.LOGITS,
    Capability.DRAFTS,
    Capability.ASYNC_SCHEDULING,
    Capability.BATCH,
    Capability.STREAMING,
    Capability.HANG_UP,
    Capability.ROUTES,
    Capability.SAYS,
    Capability.PACE,
    Capability.PARSERS,
    Capability.SAMPLING,
    Capability.SEVERAL,
}


class SglangTarget(WeightlessTarget):
    """docs/sglang.md describes the options."""

    fork_safe = True
    _front: Server

    def __init__(
        self,
        *,
        engine_args: Mapping[str, Any] | None = None,
        model: str | os.PathLike[str] | None = None,
        parsers: str | Sequence[str] = (),
        preload: str | Sequence[str] = (),
        harmless: str | Sequence[str] = (),
    ) -> None:
        self._options = Options(engine_args, model, parsers, preload, harmless)

    def prepare(self) -> None:
        messages.declare_harmless(self._options.harmless)
        scratch = Path(tempfile.mkdtemp())
        imports.set_variables(scratch / "cache")
        if importlib.util.find_spec("sglang") is None:
            raise GuardsError(
                f"{sys.executable} has no sglang. Make an environment with "
                "`vllm-guards env DIR sglang==1.0.1`, and pass --vllm-guards-python=DIR/bin/python"
            )
        imports.import_engine()
        preload.install(self._options.preload, scratch / "preload")
        importlib.import_module(".server", __package__)
        self._parsers = self._options.matching_parsers(parts.parsers)
        learns = self._needs_syntaxes()
        self._syntaxes = parsers.syntaxes(Config(), self._options, {}) if learns else {}
        late_imports.learn(scratch / "late-imports")

    def start(self, config: Config) -> Description:
        server = self._front = self._open(config)
        plain = _TO_EMBED if config.task == "pooling" else None
        self.generate(plain or Request([1, 2, 3], {"max_tokens": 1}))
        ran, replaced = parts.ran_and_replaced(server, config, self._options)
        syntaxes = self._syntaxes
        if config.task == "chat":
            syntaxes = parsers.syntaxes(config, self._options, arguments.of(config, self._options))
        late_imports.note()
        return Description(
            name="sglang",
            version=importlib.import_module("sglang").__version__,
            capabilities=self._capabilities(),
            context_length=server.facts["context_length"],
            truncates=bool(server.settings.allow_auto_truncate),
            also_legal=server.dialect.also_legal,
            grammar_backends=_GRAMMAR_BACKENDS,
            generators=generators.NAMES,
            parsers=self._parsers,
            syntaxes=syntaxes,
            plain=plain,
            ran=ran,
            replaced=replaced,
            code=["sglang", *parts.plugin_packages()],
            cpu_only=True,
            cpu_path=_CPU_PATH,
            tokenizer=tokenizer_file(server.settings.tokenizer_path),
            end_token=server.own_tokenizer.eos_token_id,
            notices=messages.notices(),
            **shared.once_a_run("surface", self._surface),
            **server.facts["tokens"],
        )

    def draw(self, generator: str, per_entry: int) -> Draw:
        count = per_entry * self._front.facts["tokens"]["vocab_size"]
        return generators.draw(generator, count, self._front.own_tokenizer)

    def hand_to_grammar(self, backend: str, token_ids: Sequence[int]) -> None:
        self._front.letters_grammar(backend).try_accept_tokens(list(token_ids))

    def _access(self, config: Config) -> scripts.Access:
        typed = self._script_arguments(config).typed(negatable=False)
        command = "sglang serve --model-path MODEL"
        if config.task == "pooling":  # It says what kind of model this is, and switches nothing on.
            command += " --is-embedding"
        return scripts.Access(dialect="sglang", command=command, **typed)

    def _run_script(self, config: Config, form: str, words: Sequence[str]) -> tuple[int, str]:
        from .server import Server

        if not self._url:
            shared.begin()
            server = Server(
                self._script_arguments(config).of_a_server(form), overlap=None, paced=True
            )
            self._url = f"http://127.0.0.1:{server.client.port}"
        return scripts.run(words, self._url)

    def _script_arguments(self, config: Config) -> Arguments:
        return Arguments(arguments.of(config, self._options), self._options.engine_args, _SWITCHES)

    def _open(self, config: Config) -> Server:
        from .server import Server

        if config.task == "media":
            raise Unsupported("SGLang reads images with torchvision, which needs a CUDA torch")
        shared.begin()
        given = arguments.of(config, self._options)
        parsers.let_requests_choose(config)
        try:
            return Server(given, overlap=config.async_scheduling, paced=bool(config.task))
        except RuntimeError as error:
            if config.parser or config.grammar_backend:  # It has started without them by now.
                wanted = config.parser or config.grammar_backend
                raise Unsupported(f"the server does not start with {wanted}: {error}") from None
            raise

    def _capabilities(self) -> set[Capability]:
        found, facts = set(_ALWAYS), self._front.facts
        if facts["has_template"] or self._front.settings.chat_template:
            found.add(Capability.CHAT)
        if tokenizer_file(self._front.settings.tokenizer_path):
            found.add(Capability.EMITS)
        if self._options.model is None:
            found |= {Capability.ROUTING, Capability.VOCAB_COST}
            if self._options.engine_args.keys().isdisjoint(("chat_template", "tokenizer_path")):
                found.add(Capability.TEMPLATE)
        elif facts["has_experts"]:
            found.add(Capability.ROUTING)
        return found

    def _surface(self) -> dict[str, Any]:
        document = self._front.client.ask("/openapi.json") if self._needs_routes() else {}
        dialect = self._front.dialect
        fields, routes = openapi.surface(document, dialect), ["chat", *dialect.token_routes]
        return {"fields": fields, "routes": routes} | openapi.routes_surface(document)
