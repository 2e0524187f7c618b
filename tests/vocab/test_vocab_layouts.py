"""Sparse encodings, held against the libraries and against the published files."""

import json
import os
import subprocess
import sys

import pytest
import tiktoken
import tiktoken.load

from pytest_vllm_guards.cli import main
from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.vocab import Layout, probe

PUBLISHED = ["gpt2", "r50k_base", "p50k_base", "p50k_edit", "cl100k_base", "o200k_base"]
TEXT = "Hello ab, wörld 世界\n\x00<tool>"


@pytest.fixture
def cache_only(monkeypatch):
    def missing(address):
        stop = pytest.fail if os.environ.get("TIKTOKEN_CACHE_DIR") else pytest.skip
        stop(f"TIKTOKEN_CACHE_DIR does not hold {address.rpartition('/')[2]}")

    monkeypatch.setattr(tiktoken.load, "read_file", missing)


@pytest.mark.usefixtures("cache_only")
@pytest.mark.parametrize("name", PUBLISHED)
def test_layouts_have_not_drifted(name, guards_encoding, guards_vocabulary):
    real, made = tiktoken.get_encoding(name), guards_encoding(name)
    assert probe(name) == probe(made) == guards_vocabulary(name)
    assert made.n_vocab == real.n_vocab
    assert made._special_tokens == real._special_tokens
    bytes_only = [[each] for each in range(256)]
    assert list(map(made.decode_bytes, bytes_only)) == list(map(real.decode_bytes, bytes_only))


@pytest.mark.usefixtures("cache_only")
@pytest.mark.parametrize(("name", "count"), [("cl100k_base", 16), ("o200k_base", 19)])
def test_the_command_finds_the_published_holes(name, count, capsys):
    assert main(["vocab", name, "--json"]) == 0
    ranges = json.loads(capsys.readouterr().out)["unassigned"]
    holes = [each for first, last in ranges for each in range(first, last + 1)]
    assert len(holes) == count
    for hole in holes:
        with pytest.raises(KeyError):
            tiktoken.get_encoding(name).decode_single_token_bytes(hole)


def test_the_declared_size_of_o200k_adds_holes(guards_vocabulary):
    padded = guards_vocabulary("o200k_base_padded")
    assert (padded.size, len(padded.unassigned)) == (200275, 275)


@pytest.mark.parametrize("name", ["small", "small_dense", "small_half_empty", "cl100k_base"])
def test_both_libraries_have_the_layout(name, guards_encoding, guards_tokenizer, guards_vocabulary):
    vocabulary, encoding = guards_vocabulary(name), guards_encoding(name)
    tokenizer = guards_tokenizer(name)
    ready = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    assert probe(ready, rows=vocabulary.rows) == probe(encoding, rows=vocabulary.rows) == vocabulary
    assert encoding.decode(encoding.encode(TEXT)) == TEXT
    assert ready.decode(list(ready.encode(TEXT).ids)) == TEXT
    for hole in vocabulary.unassigned.tolist():
        assert ready.id_to_token(hole) is None
        with pytest.raises(KeyError):
            encoding.decode_single_token_bytes(hole)


def test_the_factory_takes_holes_anywhere(guards_layout, guards_tokenizer, guards_encoding):
    layout = guards_layout(400, holes=[0, 9, 399], special={"<s>": 1}, added={"<t>": 398}, rows=410)
    for made in guards_tokenizer(layout), guards_encoding(layout):
        vocabulary = probe(made, rows=410)
        assert vocabulary.unassigned_ranges == [(0, 0), (9, 9), (399, 409)]
        assert vocabulary.special.tolist() == [1]
        assert vocabulary == layout.vocabulary()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Layout(255), "256 bytes"),
        (lambda: Layout(2**40), "size must be"),
        (lambda: Layout(300, holes=[300]), "not below"),
        (lambda: Layout(300, holes=[5], special={"<s>": 5}), "used twice"),
        (lambda: Layout(300, special={"ab": 5}), "another token"),
        (lambda: Layout(300, special={"<s>": 5}, added={"<s>": 6}), "another token"),
        (lambda: Layout.named("o200k"), "there are .*o200k_base"),
    ],
)
def test_impossible_layouts_are_refused(call, cause):
    with pytest.raises(GuardsError, match=cause):
        call()


def test_loading_the_fixtures_or_the_command_imports_no_library():
    code = "import sys, pytest_vllm_guards.fixtures.vocab, pytest_vllm_guards.cli as c\n"
    code += "print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "tiktoken", "tokenizers", "hypothesis"} & set(loaded)
