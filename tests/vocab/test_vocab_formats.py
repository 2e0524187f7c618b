"""SentencePiece, tekken.json, rank files and GGUF, each against the library of its makers."""

import base64
import codecs
import contextlib
import importlib.resources
import json
import runpy
import shutil
import struct
import sys
from pathlib import Path

import gguf
import pytest
import sentencepiece
import tiktoken
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from test_vocab_sources import complaint, document, ranks

from pytest_vllm_guards.vocab import probe
from pytest_vllm_guards.vocab.sources import tokens_of

MISTRAL = importlib.resources.files("mistral_common") / "data"
PIECES = (MISTRAL / "tokenizer.model.v1").read_bytes()
BYTES = [bytes([n]) for n in range(256)]


def folder(path, **files):
    """`config_json` becomes config.json."""
    for name, content in files.items():
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (path / ".".join(name.rsplit("_", 1))).write_bytes(data)
    return path


def decoder(**tokens):
    entries = {n: {"content": text, "special": text.isupper()} for text, n in tokens.items()}
    return {"added_tokens_decoder": entries}


def undecodable(decode, rows):
    missing = set(range(rows))
    for each in range(rows):
        with contextlib.suppress(KeyError, IndexError):
            decode(each)
            missing.remove(each)
    return sorted(missing)


def tekken(**config):
    """It lists more tokens than it uses, as the real ones do."""
    pieces = [base64.b64encode(each).decode() for each in (*BYTES, b"ab", b"cd", b"ef")]
    vocab = [{"rank": n, "token_bytes": it, "token_str": None} for n, it in enumerate(pieces)]
    sizes = {"default_vocab_size": 287, "default_num_special_tokens": 30}
    content = {"config": {"pattern": ".", "version": "v3", **sizes, **config}, "vocab": vocab}
    return json.dumps(content, indent=1).encode()


@pytest.fixture(scope="module")
def tiny_gguf(tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "tiny.gguf"
    runpy.run_path(Path(__file__).parents[2] / "examples/tiny_gguf.py")["write"](str(path))
    return path


def gguf_of(path, **lists):
    file = gguf.GGUFWriter(path, "llama")
    for name, values in lists.items():
        file.add_array(f"tokenizer.ggml.{name}", values)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.close()
    return path


@pytest.mark.parametrize("name", ["tokenizer.model", "spiece.model", "tokenizer.model.v3"])
def test_a_sentencepiece_folder_means_what_sentencepiece_says(tmp_path, name):
    shutil.copy(MISTRAL / "mistral_instruct_tokenizer_240323.model.v3", tmp_path / name)
    real = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / name))
    settings = {"tokenizer_class": "LlamaTokenizer"}
    folder(tmp_path, config_json={"vocab_size": 32832}, tokenizer_config_json=settings)
    tokens = tokens_of(tmp_path, None)
    assert tokens.vocabulary.unassigned.tolist() == undecodable(real.id_to_piece, 32832) != []
    assert {real.unk_id(), real.eos_id(), real["[INST]"]} < {*tokens.vocabulary.special}
    assert real["a"] not in tokens.vocabulary.special
    assert tokens.characters()[real["a"]] == "a"


def test_a_tekken_folder_means_what_mistral_common_says(tmp_path):
    shutil.copy(MISTRAL / "tekken_240718.json", tmp_path / "tekken.json")
    real = Tekkenizer.from_file(tmp_path / "tekken.json")
    tokens = tokens_of(folder(tmp_path, params_json={"vocab_size": 131200}), None)
    assert tokens.vocabulary.unassigned.tolist() == undecodable(real.id_to_piece, 131200) != []
    assert {*tokens.vocabulary.special} == real.special_ids
    assert tokens.characters()[real.encode("a", bos=False, eos=False)[0]] == "a"


def test_an_untidy_tekken_reads_like_a_clean_one(tmp_path):
    folder(tmp_path, a_json=tekken(), b_json=codecs.BOM_UTF8 + tekken().replace(b"\n", b"\r\n\r\n"))
    assert probe(tmp_path / "a.json") == probe(tmp_path / "b.json")
    assert probe(tmp_path / "a.json").size == 287


@pytest.mark.parametrize("name", ["tiktoken_model", "tokenizer_model", "any_tiktoken"])
def test_a_rank_folder_means_what_tiktoken_says(tmp_path, name):
    special = {"BOS": 256, "EOS": 260}
    declared = {"config_json": {"vocab_size": 264}, "tokenizer_config_json": decoder(**special)}
    lines = b"".join(b"%s %d\n" % (base64.b64encode(it), it[0]) for it in BYTES)
    vocabulary = probe(folder(tmp_path, **{name: lines}, **declared))
    table = {each: each[0] for each in BYTES}
    real = tiktoken.Encoding("real", pat_str=".", mergeable_ranks=table, special_tokens=special)
    assert vocabulary.unassigned.tolist() == undecodable(real.decode_single_token_bytes, 264)
    assert vocabulary.unassigned_ranges == [(257, 259), (261, 263)]
    assert vocabulary.special.tolist() == [256, 260]


def test_the_specials_that_a_models_code_reserves_count(tmp_path, capsys):
    own_code = {"auto_map": {"AutoTokenizer": ["tokenization_x.Tokenizer", None]}}
    folder(tmp_path, tiktoken_model=ranks(0, 1), config_json={"vocab_size": 8})
    folder(tmp_path, tokenizer_config_json=own_code, tokenization_x_py=b"raise SystemExit")
    assert "only this code knows the special tokens" in complaint(tmp_path, capsys)
    folder(tmp_path, tokenizer_config_json=own_code | decoder(EOS=3))
    assert "only this code knows the special tokens" in complaint(tmp_path, capsys)
    folder(tmp_path, tokenization_x_py=b"class Tokenizer:\n    num_reserved_special_tokens = 4\n")
    assert probe(tmp_path).unassigned_ranges == [(6, 7)]


def test_in_a_folder_of_metas_each_row_after_the_ranks_is_special(tmp_path):
    folder(tmp_path, tokenizer_model=ranks(0, 1), params_json={"vocab_size": 5})
    assert probe(tmp_path).special.tolist() == [2, 3, 4]
    folder(tmp_path, tokenizer_model=PIECES, params_json={"vocab_size": -1})
    assert probe(tmp_path).rows == 32000


def test_gguf_marks_its_padding_rows(tiny_gguf):
    types = gguf.GGUFReader(tiny_gguf).fields["tokenizer.ggml.token_type"].contents()
    unused = [n for n, kind in enumerate(types) if kind == gguf.TokenType.UNUSED]
    tokens = tokens_of(tiny_gguf, None)
    assert tokens.vocabulary.unassigned.tolist() == unused == [*range(322, 384)]
    assert tokens.vocabulary.special.tolist() == [0, 1, 2]
    assert tokens.characters()[260] == "a"


@pytest.mark.parametrize(
    ("texts", "kind", "unassigned"),
    [
        ("a b [PAD2] [PAD3]", "USER_DEFINED", [2, 3]),
        ("a [PAD1] b [PAD3]", "UNKNOWN", [1, 3]),
        ("a b [PAD2]", "NORMAL", [2]),
        ("a b [PAD0] [PAD1]", "USER_DEFINED", [2, 3]),
        ("a b <dummy00001> <dummy00002>", "USER_DEFINED", [2, 3]),
        ("a b [PAD2]", "CONTROL", []),
        ("a b [PAD0] [PAD1] c [PAD] [PAD9]", "USER_DEFINED", []),
    ],
)
def test_a_converters_fillers_are_unassigned_whatever_their_type(tmp_path, texts, kind, unassigned):
    tokens = texts.split()
    types = [int(gguf.TokenType["NORMAL" if each.isalpha() else kind]) for each in tokens]
    vocabulary = probe(gguf_of(tmp_path / "a.gguf", tokens=tokens, token_type=types))
    assert (vocabulary.unassigned.tolist(), vocabulary.rows) == (unassigned, len(tokens))


def test_a_tensor_type_that_gguf_does_not_know_changes_nothing(tiny_gguf, tmp_path):
    entry = b"token_embd.weight" + struct.pack("<IQQ", 2, 64, 384)
    whole = tiny_gguf.read_bytes()
    forked = whole.replace(entry + struct.pack("<I", 0), entry + struct.pack("<I", 9999))
    assert forked != whole
    assert probe(folder(tmp_path, forked_gguf=forked)) == probe(tiny_gguf)


def test_a_gguf_folder_is_read_from_the_file_with_the_vocabulary(tiny_gguf, tmp_path, capsys):
    shutil.copy(tiny_gguf, tmp_path / "a-00001-of-00002.gguf")
    for name in ("a-00002-of-00002.gguf", "mmproj-a.gguf"):
        assert "has no vocabulary" in complaint(gguf_of(tmp_path / name), capsys)
    assert probe(folder(tmp_path, config_json={"vocab_size": 999})) == probe(tiny_gguf)
    assert probe(gguf_of(tmp_path / "b.gguf", tokens=["a", "b"])).assigned.tolist() == [0, 1]
    assert "pass one of its vocabularies" in complaint(tmp_path, capsys)


@pytest.mark.parametrize(
    ("files", "added", "special"),
    [
        ({"tokenizer_config_json": decoder(EOS=3, note=5)}, [3, 5], [3]),
        ({"tokenizer_config_json": decoder(a=4)}, [], []),
        ({"tokenizer_config_json": {"added_tokens_decoder": None, "bos_token": None}}, [], []),
        ({"added_tokens_json": {"note": 4}}, [4], []),
        ({"tokenizer_config_json": {"eos_token": "b", "add_eos_token": True}}, [], [1]),
        ({"tokenizer_config_json": {"additional_special_tokens": ["x", "y", "x"]}}, [2, 3], [2, 3]),
        ({"tokenizer_config_json": {"extra_special_tokens": {"image_token": "x"}}}, [2], [2]),
        (
            {"special_tokens_map_json": {"pad_token": {"content": "x"}, "eos_token": "y"}}
            | {"added_tokens_json": {"x": 4}},
            [4, 5],
            [4, 5],
        ),
    ],
)
def test_tokens_count_wherever_the_folder_declares_them(tmp_path, files, added, special):
    vocabulary = probe(folder(tmp_path, tokenizer_json=document({"a": 0, "b": 1}), **files), rows=8)
    assert vocabulary.assigned.tolist() == [0, 1, *added]
    assert vocabulary.special.tolist() == special


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer_config_json", b'{"added_tokens_decoder": {', "truncated"),
        ("tokenizer_config_json", {"added_tokens_decoder": {"x": {}}}, "not declared as"),
        ("tokenizer_config_json", decoder(EOS=2**40), "too large"),
        ("added_tokens_json", {"x": -1}, "negative"),
        ("special_tokens_map_json", [], "not a JSON object"),
    ],
)
def test_a_broken_declaration_is_named(tmp_path, capsys, name, content, cause):
    line = complaint(folder(tmp_path, tiktoken_model=ranks(0), **{name: content}), capsys)
    assert line.startswith(f"/{name.replace('_json', '.json')}: ")
    assert cause in line


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PIECES[:1001], "truncated"),
        (ModelProto(pieces=ModelProto.FromString(PIECES).pieces[:3]).SerializeToString(), "among"),
        (tekken()[:-9], "truncated"),
        (tekken(version="v999"), "Unknown version: v999"),
        (tekken(default_vocab_size=2**40), "default_vocab_size must be"),
        (tekken(default_num_special_tokens=2**40), "do not add up"),
        (b'{"config": 1, "vocab": 2}', "not a valid tekken.json"),
        (b"GGUF", "truncated"),
        (b"GGUF" + struct.pack("<IQQ", 9, 0, 0), "version 9"),
        (b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"k", 9, 4, 2**60), "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cut_or_foreign_file_gets_one_line(tmp_path, capfd, content, cause):
    assert cause in complaint(folder(tmp_path, some_model=content) / "some.model", capfd)


def test_a_gguf_that_is_cut_anywhere_gets_one_line(tiny_gguf, tmp_path, capsys):
    whole = tiny_gguf.read_bytes()
    for end in (*range(5, 10_000, 499), len(whole) - 1):
        assert "truncated" in complaint(folder(tmp_path, cut_gguf=whole[:end]), capsys)
    uneven = gguf_of(tmp_path / "cut.gguf", tokens=["a", "b"], token_type=[1])
    assert "2 tokens, and types for 1" in complaint(uneven, capsys)


def test_without_the_extra_it_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    assert "'.[vocab]'" in complaint(folder(tmp_path, tokenizer_model=PIECES), capsys)
