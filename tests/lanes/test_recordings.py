"""The recorded replies are still what the real servers answer. RECORD=1 writes them anew."""

import json
import os
import time

import pytest
from engines import llama_command, served_command
from recordings import FOLDER, record, recorded, shape
from servers import running

from pytest_vllm_guards.targets.http.client import Client


def holds(dialect, server, url, command):
    with running(url, command):
        while Client(url).call("/v1/models", seconds=60).status == 503:  # Its model is loading.
            time.sleep(0.05)
        exchanges = record(url, dialect)
    if os.environ.get("RECORD"):
        document = {"server": server, "exchanges": exchanges}
        (FOLDER / f"{dialect}.json").write_text(json.dumps(document, indent=1) + "\n")
    for name, kept in recorded(dialect)["exchanges"].items():
        # The lane's llama-server is the newest, which may add to its replies.
        assert shape(kept) <= shape(exchanges[name]), name


@pytest.mark.parametrize("engine", ["sglang-1.0.1", "vllm-0.36.0"])
def test_a_weightless_engine(tmp_path, engine):
    holds(engine.partition("-")[0], engine, *served_command(tmp_path, engine))


def test_llama_server(tmp_path):
    holds("llamacpp", "llama-server", *llama_command(tmp_path, "llama"))
