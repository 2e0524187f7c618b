"""The `vllm` target reports what the engine did, and its stand-ins add nothing to that.

Each `test_` function runs some of the `with_` functions in a pytest of its own, on one engine.
"""

import dataclasses
import json
from pathlib import Path

import pytest
from deaf_target import IGNORED
from engines import EXAMPLES, MASKED, NEWEST, python_of

from pytest_vllm_guards.contract import Config, Request, Unsupported

A, B, Z = 64, 65, 89  # The IDs of these letters.
BACKENDS = ["xgrammar", "guidance", "outlines"]
SAMPLER = Config(sampler=True)
SERVED = "evidence or (batch and scripted) or (drafts and True)"


@pytest.mark.parametrize(
    ("version", "options", "selection"),
    [
        ("0.29.0", {}, "batch or drafts or older_runner or evidence or (sampler and xgrammar)"),
        ("0.30.0", MASKED, "refusal"),
        (NEWEST, {}, "not refusal and not older_runner"),
        (NEWEST, {"frontend": "python"}, f"status or dead_end or {SERVED}"),
        (NEWEST, {"frontend": "rust"}, SERVED),
    ],
)
def test_stand_ins(project, version, options, selection):
    flags = [f"--vllm-guards-option={name}={json.dumps(each)}" for name, each in options.items()]
    python = f"--vllm-guards-python={python_of(f'vllm-{version}')}"
    only = ["-o", "python_functions=with_", "-k", selection]
    run = project.pytest(__file__, python, *flags, *only, env=EXAMPLES)
    assert run.code == 0, run.output


def test_fields_that_the_reference_engine_lacks_are_seen_to_be_ignored(project):
    checks = [f"limits::LIM-4.{each}" for each in IGNORED if each != "echo"]
    checks += ["limits::LIM-4.echo+logprobs", "grammars::GRA-1.json_schema.many-items"]
    run = project.guards(
        "deaf_target:Deaf",
        f"--vllm-guards-python={python_of(f'vllm-{NEWEST}')}",
        "--vllm-guards-profile=hardened",
        *(f"vllm-guards/{each}" for each in checks),
        options={"frontend": "python"},
        env={"PYTHONPATH": str(Path(__file__).parent)},
    )
    assert set(run.checks(status="failed")) == {each.partition("::")[2] for each in checks}


def wanting_a(**params):
    logits = {A: 100.0, B: 50.0}
    return Request([1, 2, 3], {"max_tokens": 3, "temperature": 0, **params}, logits=logits)


def served(result):
    assert result.outcome == "accepted", (result.message, result.output)
    return result.reply


@pytest.mark.parametrize(
    ("params", "outcome"),
    [
        ({"top_p": 2}, "rejected"),
        ({"truncate_prompt_tokens": 10**6}, "rejected"),
        ({"trace_decode_token_ids": []}, "errored"),  # A bare ValueError, past rendering.
    ],
)
def with_the_servers_status(guards_engine, params, outcome):
    # Of a server's routes, only this one takes every sampling parameter.
    tokens = "generate" in guards_engine.describe().routes and outcome == "errored"
    request = dataclasses.replace(wanting_a(**params), route="generate" if tokens else "")
    result = guards_engine.generate(request)
    assert result.outcome == outcome, result.message


def with_an_overflow_in_rendering(guards_engine):
    result = guards_engine.generate(Request([2**64], {"max_tokens": 1}, form="plain"))
    assert result.outcome == "rejected", result.message


def with_no_sampling_in_the_scripted_worker(guards_engine):
    shaped = wanting_a(allowed_token_ids=[Z], logit_bias={str(Z): 100})
    assert served(guards_engine.generate(shaped)).token_ids == [A] * 3
    outside = Request([1], {"max_tokens": 1, "regex": "[ab]"}, logits={B: 1.0, 10**6: 9.0})
    assert served(guards_engine.generate(outside)).token_ids == [B]


@pytest.mark.parametrize("config", [Config(), SAMPLER], ids=["scripted", "adapted"])
def with_a_batch_that_meets_in_one_step(guards_engine, config):
    batch = [wanting_a(), wanting_a(top_p=2), wanting_a(regex="b+"), wanting_a(max_tokens=4)]
    for _ in range(1 if config.sampler else 20):
        first, refused, *others = guards_engine.generate_batch(batch, config)
        assert refused.outcome == "rejected"
        replies = [served(each) for each in (first, *others)]
        assert [each.text for each in replies] == ["aaa", "bbb", "aaaa"]
        assert len({each.span[0] for each in replies}) == 1


def with_evidence_from_the_sampler(guards_engine):
    request = wanting_a(n=2, temperature=1, logprobs=2, prompt_logprobs=0, presence_penalty=1.0)
    reply = served(guards_engine.generate(request, SAMPLER))
    assert (reply.completions, reply.finish_reason) == (2, "length")
    assert (reply.logprobs, reply.prompt_logprobs) == ([2, 2, 2], [0, 1, 1])
    assert served(guards_engine.generate(wanting_a(), SAMPLER)).logprobs == []


def with_evidence_of_a_stop(guards_engine):
    config = Config(draft_length=2)
    for stream in {False, "streaming" in guards_engine.describe(config).capabilities}:
        params = {"max_tokens": 9, "stop": ["aaaa"]}
        request = Request([1], params, logits={A: 100.0}, drafts=[[A, A]], stream=stream)
        reply = served(guards_engine.generate(request, config))
        assert (reply.finish_reason, reply.completions, reply.drafts_accepted) == ("stop", 1, 2)
        assert reply.span[0] < reply.span[1]


def with_the_stand_ins_named(guards_engine):
    assert guards_engine.describe().stand_ins == ["pytest_vllm_guards.targets.vllm.workers"]


def with_a_sampler_that_has_no_token_left(guards_engine):
    result = guards_engine.generate(wanting_a(regex="b", bad_words=["b"]), SAMPLER)
    assert result.outcome == "errored", result


@pytest.mark.parametrize("backend", BACKENDS)
def with_the_sampler_under_a_grammar(guards_engine, backend):
    config = Config(sampler=True, grammar_backend=backend)
    for params in ({"min_tokens": 2}, {"bad_words": ["a"]}, {"allowed_token_ids": [B, Z]}):
        reply = served(guards_engine.generate(wanting_a(regex="[ab]{9}", **params), config))
        assert reply.text == ("aaa" if "min_tokens" in params else "bbb")


def with_a_dead_end_that_is_the_clients(guards_engine):
    config = Config(grammar_backend="outlines")
    result = guards_engine.generate(wanting_a(regex=r"a[^\s\S]"), config)
    assert result.outcome == "rejected", result.message


def with_a_narrow_sampler(guards_engine):
    config = Config(sampler=True, narrow=True)
    assert served(guards_engine.generate(wanting_a(bad_words=["a"]), config)).text == "bbb"
    batch = [wanting_a(regex="b+"), wanting_a(), wanting_a(allowed_token_ids=[Z])]
    results = guards_engine.generate_batch(batch, config)
    assert [served(each).text for each in results] == ["bbb", "aaa", "zzz"]


@pytest.mark.parametrize("asynchronous", [False, True])
def with_drafts_and_no_grammar(guards_engine, asynchronous):
    config = Config(draft_length=2, async_scheduling=asynchronous)
    assert not guards_engine.describe(config).admission_caveat
    for draft, accepted in ([A, A], 4), ([A, B], 3), ([B, A], 0):
        request = Request([1, 2], {"max_tokens": 7}, logits={A: 100.0}, drafts=[draft])
        reply = served(guards_engine.generate(request, config))
        assert (reply.text, reply.drafts_accepted) == ("a" * 7, accepted)


def with_the_older_runner_named(guards_engine):
    ran = guards_engine.describe(Config(draft_length=2, async_scheduling=True)).ran
    assert ran["speculation"] == "ngram_gpu, with the older model runner"
    assert ran["admission"] == "vllm.v1.worker.gpu_model_runner.GPUModelRunner"


def with_a_refusal_to_speculate(guards_engine):
    with pytest.raises(Unsupported, match=r"refuses to start with speculation.*logits"):
        guards_engine.describe(Config(draft_length=2))
