"""The target behind a URL: any OpenAI-style server, seen from outside."""

from __future__ import annotations

import dataclasses
import os
import pickle
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...contract import Config, Description, Reply, Request, Target, Unsupported
from ...support.redaction import API_KEY_VARIABLE
from . import scripts
from .client import Client
from .conventions import Conventions
from .dialects import DIALECTS
from .discovery import discover
from .launch import Launch
from .probing import Prober

_NOT_OPTIMIZED = "python -O reaches only a Python server that --vllm-guards-launch starts"


class HttpTarget(Target):
    fork_safe = True

    def __init__(
        self,
        _server: Mapping[str, Any],
        *,
        dialect: str | None = None,
        model: str | None = None,
        vocab_size: int | None = None,
        context_length: int | None = None,
        tokenizer: str | None = None,
        truncates: bool | None = None,
        api_key_env: str = API_KEY_VARIABLE,
    ) -> None:
        """`_server` is no option: the runner fills it with the `url`, `launch` and `timeout`."""
        if dialect not in (None, *DIALECTS):
            raise ValueError(f"dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}")
        if not isinstance(truncates, bool | None):
            raise ValueError(f"truncates must be true or false, not {truncates!r}")
        counts = {"vocab_size": vocab_size, "context_length": context_length}
        for name, count in counts.items():
            if count is not None and not (type(count) is int and 0 < count < 2**31):
                raise ValueError(f"{name} must be a positive whole number, not {count!r}")
        key = os.environ.get(str(api_key_env), "").strip()
        if not key and api_key_env != API_KEY_VARIABLE:
            raise ValueError("api_key_env must name an environment variable that is set")
        if not (key.isascii() and key.isprintable()):
            raise ValueError("the API key holds a character that no HTTP header can carry")
        self._command = _server["launch"]
        self._client = Client(_server["url"], key, _server["timeout"])
        self._url, self._key_variable = _server["url"], str(api_key_env)
        # An option such as model=7 has been read as JSON.
        names = {"model": model, "tokenizer": tokenizer}
        self._hints: dict[str, Any] = {**counts, "dialect": dialect, "truncates": truncates}
        self._hints |= {k: None if v is None else str(v) for k, v in names.items()}
        self._launch: Launch | None = None

    def prepare(self) -> None:
        self._survey_file = Path(tempfile.mkdtemp(), "survey")

    def start(self, config: Config) -> Description:
        if self._command:
            self._launch_afresh()
        if config.optimize and not (self._launch and self._launch.is_optimized_python()):
            raise Unsupported(_NOT_OPTIMIZED)
        description, conventions = self._survey()
        self._api = conventions.api(self._client)
        detached = not (self._launch and self._launch.listeners())
        return dataclasses.replace(description, restartable=bool(self._command), detached=detached)

    def generate(self, request: Request) -> Reply:
        return self._api.generate(request)

    def generate_batch(self, requests: Sequence[Request]) -> Sequence[Reply | Exception]:
        return self._api.generate_batch(requests)

    def stop(self) -> None:
        if self._launch is not None:
            self._launch.stop()

    def _access(self, config: Config) -> scripts.Access:
        found = dict(vars(self._survey()[1]))
        dialect = found.pop("dialect")
        name = next(name for name, each in DIALECTS.items() if each == dialect)
        return scripts.Access(dialect=name, conventions=found, key_variable=self._key_variable)

    def _run_script(self, config: Config, form: str, words: Sequence[str]) -> tuple[int, str]:
        self.start(config)
        try:
            return scripts.run(words, self._url)
        finally:
            self.stop()

    def _launch_afresh(self) -> None:
        self.stop()
        self._launch = Launch(self._command, self._client)

    def _survey(self) -> tuple[Description, Conventions]:
        """A restart is of the same server, so what the first start found is kept."""
        if not self._survey_file.exists():
            prober = Prober(self._client, self._launch_afresh if self._command else None)
            found = discover(prober, self._hints)
            self._survey_file.write_bytes(pickle.dumps(found))
        description, conventions = pickle.loads(self._survey_file.read_bytes())
        return description, conventions
