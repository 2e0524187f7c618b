"""The guards of the API find the faults that real servers are known to have, and no others."""

from engines import NEWEST, fork, llama, vllm

PROFILE = "--vllm-guards-profile=serving"
IN_THE_NEWEST_RELEASE = {
    "BOD-3.chat.allowed_token_ids.size-1025": "crash",
    "TOO-3.chat.arguments.deep": "internal_error",
    "TOO-4.call.value-surrogate": "wrong_reply",
    "MED-3.chat.tensor.shape.no-rows": "internal_error",
    "MED-3.chat.retry.image.bad-value": "internal_error",
    "POO-3.embeddings.request_id.surrogate": "internal_error",
}
IN_AN_OLDER_RELEASE = {
    "TOK-2.prompt.input-only": "accepted",
    "LEN-2.prompt_is_token_ids.shorter": "crashed",
    "LEN-2.prompt_is_token_ids.longer": "accepted",
    "BOD-2.chat.length_penalty+beam_search.nan": "accepted",
    "TOO-3.call.pythonic.chat.required.schema.defs-number": "errored",
}
ORDINARY = "BOD-1 or CHA-1 or TOO-1 or MED-1 or POO-1"


def test_the_newest_release(project):
    sound = f"{ORDINARY} or TOO-4 or image.size.1x1 or sparse-outside or ids.context"
    sound += " or BOD-3.chat.retry or BOD-3.chat.output or counted-first or beam_search.nan"
    run = vllm(project, NEWEST, PROFILE, "-k", " or ".join([sound, *IN_THE_NEWEST_RELEASE]))
    found = {name: it["severity"] for it in run.report["findings"] for name in it["checks"]}
    assert found == IN_THE_NEWEST_RELEASE
    # The tiny model hears nothing.
    assert set(run.checks(status="unsupported")) == {"MED-1.chat.sound.file.ordinary"}


def test_what_an_older_release_admits(project):
    selection, options = " or ".join(IN_AN_OLDER_RELEASE), {"parsers": "call.pythonic"}
    run = vllm(project, "0.30.0", PROFILE, "-k", selection, options=options)
    failed = {name: each["outcome"] for name, each in run.checks(status="failed").items()}
    assert failed == IN_AN_OLDER_RELEASE


def test_a_forks_parser_that_trusts_the_model(project):
    edit = (
        "tool_parsers/hermes_tool_parser.py",
        "            try:\n                # there are two possible captures",
        "            json.loads(model_output.split('>')[1].split('<')[0])\n"
        "            try:\n                # there are two possible captures",
    )
    env = fork(project.folder, NEWEST, edit)
    selection = "hermes.each-syntax or pythonic.whole"
    options = {"parsers": "call.hermes,call.pythonic"}
    run = vllm(project, NEWEST, PROFILE, "-k", selection, env=env, options=options)
    assert set(run.checks(status="failed")) == {"TOO-4.call.hermes.each-syntax"}
    assert run.statuses("TOO-4.call.pythonic.whole") == {"passed"}


def test_the_rust_server_offers_no_pooling(project):
    run = vllm(project, NEWEST, PROFILE, "--vllm-guards-only=pooling", options={"frontend": "rust"})
    assert (run.verdicts, run.code) == ({"pooling": "not_offered"}, 0)


def test_llama_server_dies_of_a_deep_body(project):
    run = llama(project, "llama", PROFILE, "-k", f"{ORDINARY} or TOO-3.chat.schema.deepest")
    assert run.checks()["TOO-3.chat.schema.deepest"]["outcome"] == "crashed"
    assert run.statuses("BOD-1") == run.statuses("CHA-1.chat") == {"passed"}
    # It takes an assistant's turn only with a `type`, which the API of responses does not demand.
    assert set(run.checks("CHA-1", "failed")) == {"CHA-1.responses.turns.3"}
    assert all(each.get("lacking") for each in run.checks("POO-1").values())


def test_llama_server_errs_on_its_models_broken_text(project):
    run = llama(project, "llama", PROFILE, "-k", "BOD-3.chat.output.not-utf-8")
    assert run.statuses("BOD-3.chat.output") == {"failed"}
    assert {each["severity"] for each in run.report["findings"]} == {"internal_error"}
