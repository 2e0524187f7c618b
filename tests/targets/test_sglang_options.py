"""The `sglang` target's options and arguments, as far as no engine is needed."""

import pytest

from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.targets.sglang import SglangTarget, arguments, imports
from pytest_vllm_guards.targets.sglang.options import Options
from pytest_vllm_guards.targets.weightless.server import flags


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"engine_args": ["--tp", 2]}, "engine_args must be a JSON object"),
        ({"engine_args": {"--model-path": "m"}}, "the kit sets model_path itself"),
        ({"engine_args": {"host": "192.0.2.1"}}, "the kit sets host itself"),
        ({"model": "no/such-folder"}, "real weights need a URL"),
        ({"parsers": 3}, "parsers must be"),
        ({"preload": "a b"}, "preload must be"),
    ],
)
def test_a_bad_option_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        SglangTarget(**given)


def test_an_interpreter_without_sglang_is_told_how_to_get_it(project):
    run = project.guards("sglang")
    assert run.code == pytest.ExitCode.USAGE_ERROR
    assert "vllm-guards env DIR sglang==" in run.output


def test_the_users_arguments_go_over_the_kits_and_a_checks_over_both(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    own = Options({"--chunked-prefill-size": 8, "grammar_backend": "llguidance"}, None, (), ())
    plain = arguments.of(Config(), own)
    assert (plain["chunked_prefill_size"], plain["grammar_backend"]) == (8, "llguidance")
    assert arguments.of(Config(grammar_backend="outlines"), own)["grammar_backend"] == "outlines"


def test_a_switch_that_is_off_is_no_flag():
    words = flags({"a_b": True, "off": False, "none": None, "list": [1, 2]}, negatable=False)
    assert list(words) == ["--a-b", "--list", "1", "2"]


@pytest.mark.parametrize(
    ("host", "local"),
    [
        ("localhost", True),
        ("127.8.9.1", True),
        ("::1", True),
        ("192.0.2.1", False),
        ("localhost.invalid", False),
        ("", False),
    ],
)
def test_only_loopback_is_local(host, local):
    assert imports.is_loopback(host) is local
