"""Proves a finding's reach: who can cause it. The evidence is a run of its script."""

from __future__ import annotations

import dataclasses
import functools
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from ..checks.calls import Call, HandToGrammar, as_request
from ..checks.judgement import Judgement
from ..contract import Capability, Config, Description, Request
from ..contract.stepping import Schedule
from ..execution.pool import Pool
from ..isolation.launcher import Launcher
from ..isolation.scripts import Form, ScriptRunner
from ..isolation.watch import RanAway
from ..targets.http.scripts import Access
from .player import STOPS_SERVING, verdict
from .sources import for_any_server, is_steered, packages_of, source_of

_VARIABLE = re.compile(r"[A-Z_]+=")
_HANG_SECONDS = 5.0  # For an engine with no model to wait for.
_MODELS = {"media": "a model that takes images", "pooling": "a model that embeds"}
_NOTES = {
    "url": "The script needs a running server, and only Python's standard library.",
    "engine": "The script calls the engine's class LLM, and needs only the engine.",
    "kit": "The script needs pytest-vllm-guards, and runs its check: no plain client shows this.",
}


class Proof(msgspec.Struct, kw_only=True):
    reach: Literal["http", "http_with_flags", "library", "internal"] = "internal"
    flags: list[str] = []
    """The engine's own, without which it was not seen."""
    serve: str = ""
    """The command that starts the server."""
    needs: Literal["url", "engine", "kit"] = "kit"
    """What the script needs."""
    shown: bool | None = None
    """Whether a script that needs no kit showed the fault. None if none was run."""
    source: str = ""
    """Of that script, without its heading."""
    notes: list[str] = []


class Prover:
    def __init__(self, pool: Pool, launcher: Launcher, *, scripts: bool, launch: str = "") -> None:
        """`launch` is the command of a URL's server, as far as it may be shared."""
        self._pool, self._scripts, self._launch = pool, scripts, launch
        self._runner = ScriptRunner(launcher, pool.limits)
        self._access = functools.cache(self._runner.access)

    def prove(self, failure: Judgement, config: Config) -> Proof:
        assert failure.answer is not None
        suspects = failure.sent or [failure.answer.request]
        if parser := as_request(suspects[0]).parser:
            config = dataclasses.replace(config, parser=parser)
        if any(isinstance(it, HandToGrammar) or _has_odd_drafts(it) for it in suspects):
            proof = Proof()
        elif all(isinstance(it, Request) for it in suspects) and self._access(config):
            proof = self._of_requests(failure, config, Access(**self._access(config)))
        else:
            proof = Proof(reach="library")
        proof.notes = [
            _needs_in_words(proof),
            *_circumstances(proof, failure.answer.engine, config),
        ]
        if isinstance(suspects[0], Schedule):
            proof.notes = ["The script needs pytest-vllm-guards, which steps the engine by hand."]
        proof.source = proof.source if self._scripts else ""
        return proof

    def close(self) -> None:
        self._runner.close()

    def _of_requests(self, failure: Judgement, config: Config, access: Access) -> Proof:
        """Through the server as started by default, then with the kit's flags, then without it."""
        assert failure.answer is not None
        if failure.scenario is None:  # Harm that came late, and that no request explains.
            return (
                self._over_http(access, [], "", None) if access.served else Proof(reach="library")
            )
        seconds = self._pool.limits.request_seconds
        routes = {getattr(each.call, "route", "") for each in failure.scenario.sends}
        flags = [*access.flags, *(v for k, v in access.route_flags.items() if k in routes)]
        switches = list(access.switches)
        if config.optimize:
            switches.append("PYTHONOPTIMIZE=1")
        if any(as_request(each.call).is_scripted for each in failure.scenario.sends):
            return self._of_an_output(access, flags + switches)
        # Without the flags, a sound server might refuse a legal request too.
        if switches and (failure.answer.outcome != "rejected" or failure.role == "invalid"):
            bare = for_any_server(failure) if failure.answer.harmful else failure
            source = source_of(bare, access, seconds)
            if self._shows(failure, source, config, "default"):
                return self._over_http(access, flags, source, True)
        source = source_of(failure, access, seconds)
        # A stand-in's model says what it is told to. A client has to achieve that by a bias.
        is_proved = access.served and not (access.command and is_steered(failure))
        shown = None
        if self._scripts or not is_proved:
            shown = self._shows(failure, source, config, "switched")
        if shown or is_proved or (access.served and not failure.confirmed):
            return self._over_http(access, flags + switches, source, shown)
        if access.served:
            return Proof(shown=shown)
        source = source_of(failure, access, seconds, library=True) if self._scripts else ""
        shown = self._shows(failure, source, config, "library")
        proof = Proof(reach="library", flags=flags + switches, shown=shown)
        if source and shown is not False:
            proof.needs, proof.source = "engine", source
        return proof

    def _of_an_output(self, access: Access, flags: list[str]) -> Proof:
        """A model may say it to any client. Only the kit can make one say it at will."""
        if not access.served:
            return Proof(reach="library", flags=flags)
        return self._over_http(access, flags, "", None)

    def _over_http(
        self, access: Access, flags: list[str], source: str, shown: bool | None
    ) -> Proof:
        variables = list(filter(_VARIABLE.match, flags))
        words = [*variables, access.command, *(each for each in flags if each not in variables)]
        serve = " ".join(words) if access.command else self._launch
        proof = Proof(reach="http_with_flags" if flags else "http", flags=flags, serve=serve)
        proof.shown = shown
        if source and shown is not False:
            proof.needs, proof.source = "url", source
        return proof

    def _shows(self, failure: Judgement, source: str, config: Config, form: Form) -> bool | None:
        """Another harm is another fault. A random one cannot be shown at will."""
        if not source or not failure.confirmed:
            return None
        assert failure.answer is not None
        engine, seconds = failure.answer.engine, self._pool.limits.request_seconds
        if form == "default":
            config = dataclasses.replace(config, optimize=False)
        if runs_alone := Capability.SEVERAL not in engine.capabilities:
            self._pool.keep_only(())
        words = [f"--timeout={min(seconds, _HANG_SECONDS)}"] if engine.cpu_only else []
        # With the standard library alone, unless the script says what else it needs.
        python = [sys.executable, "-I", *([] if packages_of(source) else ["-S"])]
        if form == "library":  # That one runs in the engine's own process.
            python = []
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "script.py")
            file.write_text(source, encoding="utf-8")
            try:
                code, last_line = self._runner.run(config, form, [*python, str(file), *words])
            except RanAway:  # It would have died of it, perhaps before the script's patience ends.
                code, last_line = 1, STOPS_SERVING
        if runs_alone or code == 2 or last_line == STOPS_SERVING:
            self._runner.close()
        return last_line == verdict(failure)


def _has_odd_drafts(call: Call) -> bool:
    """Without a script, drafts are there for their padding, which a real drafter may never make."""
    request = as_request(call)
    return bool(request.drafts) and not (request.says or request.emits or request.logit_rows)


def _needs_in_words(proof: Proof) -> str:
    if proof.needs == "url" and (packages := packages_of(proof.source)):
        return f"The script needs a running server, and `pip install {' '.join(packages)}`."
    if proof.needs == "kit" and proof.serve:
        return "The script needs pytest-vllm-guards, which makes the model say what it takes."
    return _NOTES[proof.needs]


def _circumstances(proof: Proof, engine: Description, config: Config) -> Iterator[str]:
    if proof.needs == "kit":
        return
    if not proof.shown:
        yield "The script was not run to see that it shows the fault."
    if config.task in _MODELS and engine.configurable:
        yield f"It takes {_MODELS[config.task]}."
    if config.narrow and engine.configurable:
        yield "The model had fewer rows of logits than its tokenizer has tokens."
    sizes = {"rows of logits": engine.vocab_size, "tokens of context": engine.context_length}
    if known := " and ".join(f"{size} {name}" for name, size in sizes.items() if size):
        yield f"The model had {known}. With another, move any value that lies at such an edge."
