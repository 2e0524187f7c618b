"""The guard `text` on real engines. Each failure named here was traced to the engine's code."""

from engines import NEWEST, llama, sglang, vllm

TEXT = ("--vllm-guards-profile=exact", "--vllm-guards-only=text")


def failed(run):
    return set(run.checks(status="failed"))


def test_vllm_loses_text_only_beside_broken_characters(project):
    selection = "TXT-5 and completions or TXT-2.byte_level or TXT-7.byte_level.chat"
    run = vllm(project, NEWEST, *TEXT, "-k", selection)
    assert failed(run) == {
        "TXT-5.byte_fallback.completions.after-a-character",
        "TXT-5.byte_level.completions.cut-in-a-token",
        "TXT-7.byte_level.chat.characters",
        "TXT-7.byte_level.chat_batch.characters",
    }
    assert run.checks()["TXT-2.byte_level.derender_chat.characters"]["status"] == "passed"


def test_sglang_takes_the_stop_string_that_is_listed_first_in_a_step_of_several_tokens(project):
    selection = "TXT-1 and words or TXT-2.byte_fallback.completions.later-listed"
    run = sglang(project, *TEXT, "-k", selection)
    name = "TXT-2.byte_fallback.completions.later-listed"
    assert failed(run) == {name}
    assert "pace=" in run.checks()[name]["sent"]
    for route in ("completions", "chat", "responses", "messages", "generate"):
        assert run.checks()[f"TXT-1.byte_fallback.{route}.words"]["status"] == "passed"


def test_llama_server_loses_an_unfinished_stop_string_and_passes_echo_over(project):
    streamed = {f"TXT-2.repeated.{each}.streamed" for each in ("completions", "chat")}
    assert failed(llama(project, "llama", *TEXT)) == {*streamed, "TXT-6.any"}
