"""Files and folders, clean, untidy and broken, through `probe` and the command."""

import base64
import codecs
import json

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_vllm_guards.cli import main
from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.support.reading import MAX_BYTES, MAX_DEPTH
from pytest_vllm_guards.vocab import Layout, Vocabulary, probe
from pytest_vllm_guards.vocab.sources import tokens_of

FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)


def ranks(*ids):
    return b"".join(b"%s %d\n" % (base64.b64encode(b"t%d" % n), i) for n, i in enumerate(ids))


def document(vocab, added=(), **more):
    if isinstance(vocab, dict):
        model = {"type": "BPE", "vocab": vocab, "merges": []}
    else:
        model = {"type": "Unigram", "vocab": [[piece, -1.0] for piece in vocab], "unk_id": 0}
    tokens = [{"id": i, "content": text, "special": text < "y", **FLAGS} for text, i in added]
    content = {"version": "1.0", "added_tokens": tokens, "model": model, **more}
    return json.dumps(content, indent=1).encode()


@pytest.fixture
def model(tmp_path):
    (tmp_path / "tokenizer.json").write_text(Layout.named("small").tokenizer_json())
    return tmp_path


@pytest.mark.parametrize("clean", [ranks(0, 1, 4), document({"a": 0, '[\\"{': 1, "c\\": 4})])
@pytest.mark.parametrize(
    "soil",
    [
        bytes,
        bytes.rstrip,
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n \t\r\n"),
    ],
)
def test_untidy_files_read_like_clean_ones(tmp_path, clean, soil):
    (tmp_path / "file").write_bytes(soil(clean))
    assert probe(tmp_path / "file") == Vocabulary([0, 1, 4])


@pytest.mark.parametrize(
    "content",
    [
        b"YWI= 0\n\nYQ== 1\nIA== 2\n",
        document({"ab": 0, "a": 1, " ": 2}),
        document(["ab", "a", " "]),
    ],
    ids=["ranks", "bpe", "unigram"],
)
def test_the_visible_characters_are_found(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert tokens_of(tmp_path / "file", None).characters() == {1: "a"}


def test_a_repeated_token_keeps_its_last_id_as_in_tiktoken(tmp_path):
    (tmp_path / "file").write_bytes(b"YQ== 0\nYg== 1\nYQ== 2\n")
    assert probe(tmp_path / "file").unassigned.tolist() == [0]


@settings(max_examples=120)
@given(
    st.lists(st.integers(0, 5), min_size=1, unique=True).map(
        lambda ids: dict(zip("abcdef", ids, strict=False))
    )
    | st.lists(st.sampled_from("abc"), min_size=1, max_size=4),
    st.lists(
        st.tuples(st.sampled_from("abxyz"), st.integers(0, 7)),
        max_size=3,
        unique_by=(lambda pair: pair[0], lambda pair: pair[1]),
    ),
)
def test_a_file_means_what_the_library_loads(tmp_path_factory, vocab, added):
    path = tmp_path_factory.getbasetemp() / "drawn.json"
    path.write_bytes(document(vocab, added))
    real = tokenizers.Tokenizer.from_file(str(path))
    ready = real.compile() if hasattr(real, "compile") else real
    vocabulary = probe(path)
    assert vocabulary.assigned.tolist() == [n for n in range(20) if ready.id_to_token(n)]
    assert vocabulary == probe(real)


@pytest.mark.parametrize(
    ("config", "size", "rows"),
    [
        (None, 304, 304),
        ({"vocab_size": None}, 304, 304),
        ({"vocab_size": 320}, 320, 320),
        ({"vocab_size": 300}, 304, 300),
        ({"vocab_size": 5, "text_config": {"vocab_size": 384}}, 384, 384),
        ({"vocab_size": 320, "text_config": {}}, 320, 320),
        ({"thinker_config": {"text_config": {"vocab_size": 384}}}, 384, 384),
    ],
)
def test_a_folder_takes_its_rows_from_the_config(model, config, size, rows):
    if config:
        (model / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    assert (probe(model).size, probe(model).rows) == (size, rows)
    assert probe(model, rows=500).size == 500


def test_a_config_may_hold_the_infinities_that_python_writes(model):
    (model / "config.json").write_text('{"vocab_size": 320, "time_step_limit": [0.0, Infinity]}')
    assert probe(model).rows == 320


@pytest.mark.parametrize("size", [2**40, 0, "320", True, 320.5])
def test_a_bad_size_in_the_config_is_named(model, size):
    (model / "config.json").write_text(json.dumps({"vocab_size": size}))
    with pytest.raises(GuardsError, match=r"config\.json: vocab_size must be"):
        probe(model)


def test_the_command_prints_text_and_json(model, capsys):
    (model / "config.json").write_text('{"vocab_size": 320}')
    assert main(["vocab", str(model)]) == 0
    assert "unassigned  21: 260, 270-272, 301, 304-319\n" in capsys.readouterr().out
    assert main(["vocab", str(model), "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert data["size"] == 320
    assert data["unassigned"] == [[260, 260], [270, 272], [301, 301], [304, 319]]


def complaint(source, capsys):
    assert main(["vocab", str(source)]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert err.count("\n") == 1
    return err.removeprefix(f"vllm-guards: {source}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (ranks(0, 1)[:-3], "truncated: line 2"),
        (ranks(*range(12))[:-2], "truncated"),
        (ranks(0, 1, 1, 2), "duplicate ID 1"),
        (ranks(0, 2**40), f"ID {2**40} is too large"),
        (ranks(0, 2**127), "too large"),
        (ranks(0, -1), "negative"),
        (b"\x1b[2J\xff 1\n", "format is unknown"),
        (b"YQ== 0\n\x1b[2J\xff 1\n", "line 2 is not"),
        (b"PK\x03\x04" + bytes(50), "format is unknown"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        ("YQ== 0\n".encode("utf-16"), "in UTF-8"),
        (document({"a": 0})[:-20], "truncated"),
        (document({"a": 0, "b": 0}), "duplicate ID 0, for 'a' and 'b'"),
        (document({"a": 0}, [("x", 1), ("y", 1)]), "duplicate ID 1"),
        (document({"a": 2**40}), "too large"),
        (document({"a": 0}, [("x", 2**40)]), "too large"),
        (document({"a": 0}, [("x", 5)], decoder={"type": "?"}), "tokenizers cannot"),
        (document({"a": "0"}), "not a tokenizer.json"),
        (document({}), "no tokens"),
        (b'{"vocab_size": 5}', "format is unknown"),
        (b"{,}", "not valid JSON"),
        (b'{"model": {"vocab": {"\xff": 0}}}', "line 1 is not UTF-8; save"),
        (b"[" * 100_000, "nested deeper"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_gets_one_line_with_the_cause(tmp_path, capsys, content, cause):
    (tmp_path / "file").write_bytes(content)
    assert cause in complaint(tmp_path / "file", capsys)


def test_the_limits_are_the_stated_ones(tmp_path, capsys):
    path, nested = tmp_path / "file", json.loads("[" * (MAX_DEPTH - 1) + "]" * (MAX_DEPTH - 1))
    path.write_bytes(document({"[" * 100: 0}, more=nested))
    assert probe(path).size == 1
    path.write_bytes(document({"a": 0}, more=[nested]))
    assert "64 levels" in complaint(path, capsys)
    path.write_bytes(ranks(2**24))
    assert "the highest allowed is 16777215" in complaint(path, capsys)
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "128 MiB" in complaint(path, capsys)


def test_a_source_that_is_none_is_named(tmp_path, capsys):
    assert "unknown format: no tokenizer.json, tekken.json" in complaint(tmp_path, capsys)
    for name in "o200k", "missing/tokenizer.json", tmp_path / "missing", "x" * 5000:
        assert "no such file or folder" in complaint(name, capsys)
    assert "empty" in complaint("", capsys)
    with pytest.raises(GuardsError, match="cannot probe a dict"):
        probe({})
