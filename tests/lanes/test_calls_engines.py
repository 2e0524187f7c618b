"""The guard `calls` tells real parsers with a fault from those without."""

from engines import NEWEST, fork, sglang, vllm

EXACT = ("--vllm-guards-profile=exact", "--vllm-guards-only=calls")


def test_vllms_parsers_are_read_in_their_own_syntax(project):
    parsers = "call.qwen3_coder,call.kimi_k2,call.pythonic,call.xlam,call.ergo,reasoning.granite"
    run = vllm(project, NEWEST, *EXACT, "-k", "chat.mixed", options={"parsers": parsers})
    for name in ("qwen3_coder", "kimi_k2", "pythonic"):
        assert run.statuses(f"CAL-1.call.{name}.chat.mixed") == {"passed"}
    assert run.statuses("CAL-1.call.ergo.chat.mixed") == {
        "unsupported"
    }  # It needs its own tokenizer.
    assert set(run.checks(status="failed")) == {
        "CAL-1.call.xlam.chat.mixed.streamed",
        "CAL-3.reasoning.granite.chat.mixed.streamed",
    }


def test_a_fault_planted_in_a_real_parser_is_caught(project):
    edit = ("tool_parsers/hermes_tool_parser.py", '<tool_call>(.*)", re.DOTALL', '<tool_call>(.*)"')
    env = fork(project.folder, NEWEST, edit)
    run = vllm(project, NEWEST, *EXACT, "-k", "CAL-1.chat.mixed", env=env)
    assert set(run.checks(status="failed")) == {"CAL-1.chat.mixed.whole"}


def test_sglang_lets_the_model_call_another_tool_than_the_named_one(project):
    run = sglang(project, *EXACT, "-k", "CAL-5.chat.named-defied or CAL-1.call.qwen3_coder")
    assert run.statuses("CAL-5.chat.named-defied") == {"failed"}
    assert run.statuses("CAL-1.call.qwen3_coder") == {"passed"}
