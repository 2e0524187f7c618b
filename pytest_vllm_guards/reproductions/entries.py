"""How a finding's script gets at an engine: through a server, or through vLLM's class `LLM`."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os

from ..checks.judgement import Judgement
from ..checks.scenario import Scenario
from ..contract import Description
from ..targets.http.address import check_url
from ..targets.http.client import Client
from ..targets.http.conventions import Conventions
from ..targets.http.dialects.base import OFFSET
from ..targets.http.discovery import row_bytes
from ..targets.vllm.compat.release import PACKAGE_VARIABLE
from ..targets.vllm.frontends.offline import OfflineFrontEnd
from ..targets.weightless.shared import begin
from .player import judged


def through_a_server(
    scenario: Scenario,
    engine: Description,
    seconds: float,
    conventions: Conventions,
    key_variable: str,
) -> Judgement:
    parser = _parser(seconds, "url", "such as http://127.0.0.1:8000")
    parser.add_argument("--allow-remote", "--vllm-guards-allow-remote", action="store_true")
    given = parser.parse_args()
    check_url(given.url, allow_remote=given.allow_remote)
    client = Client(given.url, os.environ.get(key_variable, "").strip(), given.timeout)
    conventions = _on_this_server(conventions, client)
    sent = (getattr(each.call, "params", ()) for each in scenario.sends)
    if conventions.dialect.row_bytes and any(OFFSET in each for each in sent):
        size = row_bytes(dataclasses.replace(conventions, row_bytes=1).api(client).generate)
        conventions = dataclasses.replace(conventions, row_bytes=size)
    serve = conventions.api(client).generate_batch
    return judged(scenario, serve, engine, given.timeout)


def through_the_library(scenario: Scenario, engine: Description, seconds: float) -> Judgement:
    parser = _parser(seconds, "model", "a folder or a hub name")
    parser.add_argument("more", nargs="?", default="{}", help="more arguments of LLM, as JSON")
    given = parser.parse_args()
    os.environ[PACKAGE_VARIABLE] = engine.name
    begin()
    front_end = OfflineFrontEnd({"model": given.model, **json.loads(given.more)})
    return judged(scenario, front_end.serve, engine, given.timeout)


def _parser(seconds: float, name: str, meaning: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument(name, help=meaning)
    parser.add_argument("--timeout", type=float, default=seconds, help="when a request hangs")
    return parser


def _on_this_server(conventions: Conventions, client: Client) -> Conventions:
    """It may be mounted elsewhere. If it does not list the kit's model, its first is used."""
    for base in client.bases:
        client.base = base
        if names := [each["id"] for each in client.ask("/v1/models").get("data") or ()]:
            model = conventions.model if conventions.model in names else names[0]
            return dataclasses.replace(conventions, base=base, model=model)
    return dataclasses.replace(conventions, base=client.bases[0])
