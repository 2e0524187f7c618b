"""Spells requests for scripts that need no kit, and runs them on the weightless engine."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import runpy
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from ....contract import Request
from ....support.redaction import API_KEY_VARIABLE
from ...http import scripts
from ...http.api import Api
from ...http.client import Client
from ...http.dialects import DIALECTS
from ...weightless import late_imports
from ..compat import imports, parameters, release
from .served import ServedFrontEnd


def spell(steps: Sequence[Sequence[Request]], frontend: str) -> dict[str, Any]:
    """Without the steering of logits and drafts, which only a stand-in obeys."""
    requests = [each for step in steps for each in step]
    if any(each.drafts or each.form == "embeddings" for each in requests):
        return {}
    api = Api(Client("http://127.0.0.1"), DIALECTS["vllm"], "", lambda request: {})
    exact = frontend != "offline" and not any(each.logits for each in requests)
    forms = {"server": scripts.spell(api, steps, API_KEY_VARIABLE, exact=exact)}
    if frontend == "offline" and len(requests) == len(steps):
        calls = [[_call(each) for each in step] for step in steps]
        forms["library"] = {"model": release.package(), "steps": calls, "exact": False}
    return forms


def run(form: str, file: str, arguments: Mapping[str, Any], *, rust: bool) -> tuple[int, str]:
    if form == "server":
        imports.import_engine(serving=True)
        late_imports.note()
        return scripts.run(
            file, f"http://127.0.0.1:{ServedFrontEnd(arguments, rust=rust).client.port}"
        )
    with tempfile.TemporaryFile("w+", errors="replace") as output:

        def main() -> None:
            sys.argv = [file, arguments["model"], json.dumps(arguments)]
            with contextlib.redirect_stdout(output):
                runpy.run_path(file, run_name="__main__")

        # Forked, because this process has imported the engine already.
        script = multiprocessing.get_context("fork").Process(target=main)
        script.start()
        script.join()
        output.seek(0)
        return script.exitcode or 0, output.read()


def _call(request: Request) -> list[Any]:
    params = dict(request.params)
    more: dict[str, Any] = {}
    own = parameters.CONSTRAINTS
    if constraint := {own[name]: params.pop(name) for name in own if name in params}:
        params["structured_outputs"] = constraint
    for name in params.keys() & {"truncate_prompt_tokens", "priority"}:
        value = params.pop(name)
        more |= {name: [value]} if name == "priority" else {"tokenization_kwargs": {name: value}}
    if request.form == "chat":
        return ["chat", {"role": "user", "content": request.prompt}, params, more]
    prompt = {"prompt" if isinstance(request.prompt, str) else "prompt_token_ids": request.prompt}
    salt = {"cache_salt": params.pop("cache_salt")} if "cache_salt" in params else {}
    return ["generate", prompt | salt, params, more]
