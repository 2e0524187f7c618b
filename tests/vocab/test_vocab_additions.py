"""Rows past a base vocabulary are tokens or padding. The kit knows which, or it refuses."""

import codecs
import json

import pytest
from test_vocab_formats import PIECES, decoder, folder
from test_vocab_sources import complaint, ranks

from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.vocab import Vocabulary, probe
from pytest_vllm_guards.vocab.sources import tokens_of

RANKS = {"tokenizer_model": ranks(0, 1, 2)}
SPIECE = {"spiece_model": PIECES}  # 32,000 pieces.
# These three tokens are also the keys that tell tekken.json and tokenizer.json.
VOCAB = {"vocab_json": {"config": 0, "vocab": 1, "model": 2, "a": 3}, "merges_txt": b""}
OWN_CODE = {"auto_map": {"AutoTokenizer": [None, "owner/model--tokenization_x.Tokenizer"]}}
T5 = {"model_type": "t5"}


def model(path, base, config=None, settings=None, **more):
    folder(path, **base, **more, config_json={"vocab_size": 32128, **(config or {})})
    return path if settings is None else folder(path, tokenizer_config_json=settings)


@pytest.mark.parametrize(
    ("base", "config", "settings", "cause"),
    [
        (RANKS, {"model_type": "llama"}, None, "or its tokenizer_config.json"),
        (SPIECE, T5, None, "or its tokenizer_config.json"),
        (SPIECE, {"model_type": "llama"}, None, "or its tokenizer_config.json"),
        (VOCAB, {"model_type": "gpt2"}, None, "or its tokenizer_config.json"),
        (RANKS, {"model_type": "llama"}, {"eos_token": "<|end|>"}, "under added_tokens_decoder"),
        (RANKS, {}, decoder(), "under added_tokens_decoder"),
        (SPIECE, T5, {"tokenizer_class": "PegasusTokenizer"}, "under added_tokens_decoder"),
        (VOCAB, {"model_type": "whisper"}, {}, "under added_tokens_decoder"),
        (SPIECE, {}, decoder(a=5), "numbers the tokens anew"),
        (RANKS, {"eos_token_id": [3, 9]}, decoder(EOS=3), "9 as its eos_token_id"),
        (RANKS, {"text_config": {"bos_token_id": 4}}, decoder(EOS=3), "4 as its bos_token_id"),
        (SPIECE, {}, OWN_CODE | decoder(EOS=32000), "tokenization_x.Tokenizer"),
        (SPIECE, OWN_CODE | T5, {}, "tokenization_x.Tokenizer"),
        (VOCAB, {}, {"auto_map": ["x.Tokenizer", None]} | decoder(EOS=4), "x.Tokenizer"),
    ],
)
def test_what_the_files_leave_open_is_refused(tmp_path, capsys, base, config, settings, cause):
    line = complaint(model(tmp_path, base, config, settings), capsys)
    assert "are tokens or padding" in line
    assert cause in line


@pytest.mark.parametrize(
    ("base", "config", "settings", "tokens"),
    [
        (SPIECE, T5, {"pad_token": "<unk>"}, 32100),
        (SPIECE, T5, {"pad_token": "<unk>", "extra_ids": 0}, 32000),
        (SPIECE, T5, {"pad_token": None, "additional_special_tokens": ["<extra_id_0>"]}, 32001),
        (SPIECE, {}, {"tokenizer_class": "LlamaTokenizerFast", "pad_token": "<pad>"}, 32001),
        (SPIECE, {}, {"auto_map": {"AutoProcessor": "x.Y"}} | decoder(EOS=32000), 32001),
        (VOCAB, {"model_type": "gpt2"}, {}, 5),
        (VOCAB, {"tokenizer_class": "RobertaTokenizer"}, {}, 9),
        (VOCAB, {"eos_token_id": 5, "bos_token_id": -1}, decoder(BOS=4, EOS=5), 6),
    ],
)
def test_what_the_files_settle_is_read(tmp_path, base, config, settings, tokens):
    assert probe(model(tmp_path, base, config, settings)).unassigned_ranges == [(tokens, 32127)]


def test_a_classes_own_tokens_come_before_those_that_were_added_later(tmp_path, capsys):
    model(tmp_path, SPIECE, T5, {"pad_token": "<unk>"}, added_tokens_json={"later": 32100})
    assert probe(tmp_path).unassigned_ranges == [(32101, 32127)]
    assert probe(tmp_path).special.tolist() == [0, 1, 2, *range(32000, 32100)]
    folder(tmp_path, added_tokens_json={"later": 32110})
    assert "from 32100 up, are tokens or padding" in complaint(tmp_path, capsys)


def test_with_no_row_left_over_nothing_is_in_doubt(tmp_path, capsys):
    assert probe(model(tmp_path, SPIECE, {"vocab_size": 32000}, OWN_CODE)).size == 32000
    (tmp_path / "config.json").unlink()
    assert "cannot tell where its vocabulary ends" in complaint(tmp_path, capsys)


@pytest.mark.parametrize(
    ("name", "size"), [("tokenizer.model", 3), ("spiece.model", 32000), ("vocab.json", 4)]
)
def test_a_file_alone_is_refused_with_rows_beyond_its_end(tmp_path, name, size):
    file = folder(tmp_path, **RANKS, **SPIECE, **VOCAB) / name
    assert probe(file, rows=size).size == size
    with pytest.raises(GuardsError, match=f"from {size} up .* pass the model's folder"):
        probe(file, rows=size + 1)


def test_a_vocab_json_is_read_whatever_its_tokens_are(tmp_path):
    assert probe(folder(tmp_path, **VOCAB)) == Vocabulary(range(4))
    assert tokens_of(tmp_path, None).characters() == {3: "a"}
    untidy = json.dumps(VOCAB["vocab_json"], indent=1).encode().replace(b"\n", b"\r\n\r\n")
    assert probe(folder(tmp_path, vocab_json=codecs.BOM_UTF8 + untidy)) == Vocabulary(range(4))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"a": 0, "b": 0}, "duplicate ID 0"),
        ({"eng": {"a": 0}}, "not a vocab.json"),
        (b'{"a": 0, "b', "truncated"),
        ('{"a": 0}'.encode("utf-16"), "line 1 is not UTF-8; save the file as UTF-8"),
    ],
)
def test_a_broken_vocab_json_is_named(tmp_path, capsys, content, cause):
    assert cause in complaint(folder(tmp_path, vocab_json=content), capsys)
