"""Real models with more rows than tokens, fetched from the hub."""

import json
import os
import subprocess
import sys

import pytest
import tokenizers
from huggingface_hub import hf_hub_download

from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.vocab import probe
from pytest_vllm_guards.vocab.folders import downloaded


def command(*words, **environment):
    code = "from pytest_vllm_guards.cli import main; raise SystemExit(main())"
    argv = [sys.executable, "-c", code, "vocab", *words]
    return subprocess.run(argv, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize(
    ("name", "size", "count"),
    [("EleutherAI/pythia-70m", 50304, 27), ("google-t5/t5-small", 32128, 28)],
)
def test_padded_rows_are_unassigned(name, size, count):
    result = command(name, "--json")
    assert result.returncode == 0, result.stderr
    data = json.loads(result.stdout)
    assert (data["size"], data["unassigned"]) == (size, [[size - count, size - 1]])
    real = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    assert probe(name) == probe(real, rows=size)


def test_a_model_out_of_reach_gets_one_line(tmp_path):
    result = command("google-t5/t5-small", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1
    assert "the hub did not give its tokenizer" in result.stderr


@pytest.mark.parametrize(
    "name",
    [
        "google-t5/t5-small",
        "openai-community/gpt2",
        "FacebookAI/roberta-base",
        "openai/whisper-tiny",
    ],
)
def test_a_folder_reads_the_same_without_its_tokenizer_json(tmp_path, name):
    for file in downloaded(name).iterdir():
        if file.name != "tokenizer.json":
            (tmp_path / file.name).symlink_to(file)
    assert probe(tmp_path) == probe(name)


@pytest.mark.parametrize(
    ("name", "base"),
    [("google-t5/t5-small", "spiece.model"), ("openai/whisper-tiny", "vocab.json")],
)
def test_a_folder_without_its_added_tokens_is_refused(tmp_path, name, base):
    for file in (base, "config.json"):
        (tmp_path / file).symlink_to(hf_hub_download(name, file))
    with pytest.raises(GuardsError, match="tokens or padding"):
        probe(tmp_path)
