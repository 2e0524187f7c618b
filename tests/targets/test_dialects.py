"""A server by its URL alone: which dialect it gets, and which fields it is held to."""

import pytest
from faults import planted
from harness import results
from servers import serving

from pytest_vllm_guards.contract import Capability, Config
from pytest_vllm_guards.targets.http.dialects import OFFSET
from pytest_vllm_guards.targets.http.target import HttpTarget

PLAIN = {"model", "prompt", "messages", "max_tokens", "temperature", "stream", "stream_options"}
UNKNOWN = "OpenAI-style server"


def other(reads=(), routes=None, says=None, **choice):
    """For `meddle`: a server that reads few fields, has these routes and adds to its replies."""

    def meddle(handler, body):
        if body is None:
            if found := (routes or {}).get(handler.path):
                handler.answer(200, found)
            return found
        if "tokenize" in handler.path:
            return not handler.refuse(404, "no such route")
        for name in set(body) - PLAIN - set(reads):
            del body[name]
        if says or choice:
            choices = [{"text": "a", "finish_reason": "length", **choice}]
            return not handler.answer(200, {"choices": choices, **(says or {})})
        return False

    return meddle


def document(*fields, paths=()):
    schema = {"properties": {each: {} for each in ("prompt", *fields)}}
    post = {"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}}
    return {"/openapi.json": {"paths": {"/v1/completions": post, **dict.fromkeys(paths, post)}}}


def describe(owner, meddle, **options):
    with serving(owner=owner, meddle=meddle) as server:
        target = HttpTarget({"url": server.url, "launch": None, "timeout": 30}, **options)
        target.prepare()
        return target.start(Config())


def judged(checks, owner, meddle, engine=None, **options):
    with serving(owner=owner, meddle=meddle, engine=engine) as server:
        return {each.id: each.status for each in results(server.url, checks, options=options)}


@pytest.mark.parametrize(
    ("owner", "meddle", "engine", "dialect"),
    [
        ("vllm", other(), "vllm", "vllm"),
        ("vllm-frontend-rs", other(), "vllm-frontend-rs", "vllm"),
        ("aphrodite", other(), "aphrodite", "vllm"),
        ("acme", other(routes=document(OFFSET)), "acme", "vllm"),
        ("acme", other(["return_token_ids"]), "acme", "vllm"),
        ("openai", other(says={"system_fingerprint": "vllm-0.35.0-e4"}), "vllm", "vllm"),
        ("sglang", other(), "sglang", "sglang"),
        ("acme", other(routes=document("routed_experts_start_len")), "acme", "sglang"),
        ("acme", other(matched_stop=None, token_ids=[1]), "sglang", "sglang"),
        ("llamacpp", other(), "llama-server", "llamacpp"),
        ("llama-swap", other(says={"timings": {}}), "llama-server", "llamacpp"),
        ("me", other(routes=document(paths=["/extras/tokenize/count"])), "llama-cpp-python", ""),
        (
            "vllm-project/a-model",
            other(routes={"/info": {"max_stop_sequences": 4}}),
            "text-generation-inference",
            "tgi",
        ),
        ("library", other(), "ollama", "ollama"),
        ("a-user", other(says={"system_fingerprint": "fp_ollama"}), "ollama", "ollama"),
        ("tensorrt_llm", other(), "tensorrt-llm", "tensorrt"),
        ("lmdeploy", other(["return_token_ids"]), "lmdeploy", ""),
        ("acme", other(["return_token_ids"], document("return_token_ids")), "acme", ""),
        ("openai", other(), UNKNOWN, ""),
    ],
)
def test_a_server_is_known_by_what_it_says_and_does(owner, meddle, engine, dialect):
    found = describe(owner, meddle)
    assert (found.name, found.ran["dialect"].partition(",")[0]) == (engine, dialect or "openai")
    assert found.harm == []


def test_the_option_overrides_and_claims_the_dialects_fields():
    found = describe("library", other(), dialect="vllm")
    assert (found.name, found.ran["dialect"]) == ("ollama", "vllm, as the option says")
    assert (Capability.OFFSETS in found.capabilities, found.unclaimed) == (True, [])


def test_the_servers_own_list_of_fields_outweighs_its_name():
    found = describe("vllm", other(routes=document("top_k", "structured_outputs")))
    assert Capability.OFFSETS not in found.capabilities
    assert {"top_k", "regex", "min_p"} & set(found.unclaimed) == {"min_p"}


@pytest.mark.parametrize(("options", "truncates"), [({}, True), ({"truncates": False}, False)])
def test_ollama_tells_its_version_and_the_context_of_the_loaded_model(options, truncates):
    models = [{"name": "n", "context_length": 8}, {"name": "m", "context_length": 64}]
    routes = {"/api/version": {"version": "0.24.0"}, "/api/ps": {"models": models}}
    routes["/v1/models"] = {"data": [{"id": "m", "owned_by": "library"}]}
    found = describe("library", other(routes=routes), **options)
    assert (found.version, found.context_length, found.truncates) == ("0.24.0", 64, truncates)


@pytest.mark.parametrize(("status", "options"), [(400, {}), (500, {}), (400, {"dialect": "vllm"})])
def test_a_server_may_refuse_the_fields_and_routes_of_others(status, options):
    def strict(handler, body):
        foreign = "return_token_ids" in (body or {}) or handler.path in ("/props", "/info")
        return foreign and not handler.refuse(status, "extra inputs are not permitted")

    found = describe("acme", strict, **options)
    assert (found.harm, found.routes[0]) == ([], "chat")


@pytest.mark.parametrize(("capability", "image"), [("tools", "unsupported"), ("vision", "failed")])
def test_ollama_is_held_only_to_the_media_of_its_model(capability, image):
    def meddle(handler, body):
        if handler.path == "/api/show":
            return not handler.answer(200, {"capabilities": [capability]})
        if "completions" not in handler.path:
            return other()(handler, body)
        said = body.get("prompt") or body.get("messages")
        choice = {"text": "a", "finish_reason": "length"} if said else {"finish_reason": "load"}
        usage = {"prompt_tokens": len(str(said or ""))}
        return not handler.answer(200, {"choices": [choice], "usage": usage})

    found = judged(("MED-2.chat.image", "MED-1.completions.tensor"), "library", meddle)
    assert [found[each] for each in sorted(found)] == ["unsupported", image]


FIELD_CHECKS = ("OFF-2.length+1", "TOK-2.logit_bias.minus-1", "LIM-2.n.minus-2", "LIM-4.n-2")


@pytest.mark.parametrize("reads", [(), ["return_token_ids"]])
def test_a_field_that_is_not_claimed_and_not_read_fails_nothing(reads):
    found = judged((*FIELD_CHECKS, "NEI-2.n.minus-2"), "acme", other(reads))
    assert set(FIELD_CHECKS) <= set(found)
    assert set(found.values()) == {"unsupported"}


@pytest.mark.parametrize(("fault", "status"), [(None, "passed"), ("clamps", "failed")])
def test_a_renamed_fork_is_held_to_the_offset(fault, status):
    found = judged("OFF-2.length+1", "acme", None, fault and planted(fault))
    assert found == {"OFF-2.length+1": status}


def test_a_field_whose_type_is_checked_must_be_applied():
    def meddle(handler, body):
        if not isinstance((body or {}).get("n", 1), int):
            return not handler.refuse(400, "n must be a whole number")
        return other()(handler, body)

    found = judged(("LIM-2.n.minus-2", "LIM-4.n-2"), "acme", meddle)
    assert list(found.values()) == ["failed"] * 2


def test_a_field_that_is_not_claimed_may_still_do_no_harm():
    def meddle(handler, body):
        if (body or {}).get("n") == -2:
            return not handler.errs()
        return other()(handler, body)

    assert judged("LIM-2.n.minus-2", "acme", meddle) == {"LIM-2.n.minus-2": "failed"}


@pytest.mark.parametrize(
    ("error", "status"),
    [
        ({"error": "1 validation error"}, "passed"),
        ({"object": "error", "message": "list index", "type": "BadRequestError"}, "unsupported"),
    ],
)
def test_tensorrts_answer_to_any_exception_is_no_clean_refusal(error, status):
    def meddle(handler, body):
        return (body or {}).get("n") == -2 and not handler.answer(400, error)

    assert judged("LIM-2.n.minus-2", "tensorrt_llm", meddle) == {"LIM-2.n.minus-2": status}


def test_the_report_names_the_engine_and_the_dialect(project):
    with serving(owner="openai", meddle=other()) as server:
        run = project.guards(server.url, "--vllm-guards-only=offsets")
    target = run.report["target"]
    assert (target["engine"], run.verdicts) == (UNKNOWN, {"offsets": "unproven"})
    assert target["dialect"].startswith("openai, ")
    assert f"dialect: {target['dialect']}" in run.output
