"""The hardened guards find the faults that real engines are known to have."""

from engines import NEWEST, fork, llama, vllm

PROFILE = "--vllm-guards-profile=hardened"
IN_THE_NEWEST_RELEASE = {
    "LIM-3.allowed_token_ids.size-1025": "crashed",
    "LIM-3.logit_bias.size-1025": "crashed",
    "LIM-3.stop_token_ids+min_tokens.size-128": "crashed",
    "NUM-3.seed.2e63": "crashed",
    "LIM-5.pairs.seed.2e63-1": "crashed",
    "NUM-3.max_tokens.2e63": "crashed",
    "NUM-3.seed.2e64": "hung",
    "NUM-3.top_k.2e64": "hung",
    "NUM-3.priority.2e64": "hung",
    "NUM-3.routed_experts_prompt_start.fraction": "hung",
    "NUM-3.prompt.null-item": "errored",
    "GRA-3.outlines.json_schema.wide-range": "accepted",
    "GRA-5.outlines": "errored",
    "GRA-6.guidance.async.minus-2": "crashed",
    "GRA-6.guidance.async.minus-2e31": "crashed",
    "NEI-3.allowed_token_ids.size-1025": "crashed",
}
IN_ITS_SERVER = {
    "LIM-3.allowed_token_ids.size-1025": "crashed",
    "NUM-3.generate.seed.2e63": "crashed",
    "NUM-3.stop.surrogate": "errored",
    "NUM-3.bad_words.surrogate": "errored",
    "NUM-3.request_id.surrogate": "errored",
}


def failures(run):
    return {name: check["outcome"] for name, check in run.checks(status="failed").items()}


def test_the_newest_release(project):
    sound = "allowed_token_ids.size-1024 or LIM-4 or TOK-1 or TOK-2 or LEN-1 or LEN-2 or GRA-1"
    run = vllm(project, NEWEST, PROFILE, "-k", " or ".join([sound, *IN_THE_NEWEST_RELEASE]))
    assert failures(run) == IN_THE_NEWEST_RELEASE
    # No single reply shows whether these two were applied.
    assert set(run.checks("LIM-4", "unsupported")) == {"LIM-4.priority", "LIM-4.cache_salt"}
    assert "in add_request (logit_bias.py" in run.checks()["LIM-3.logit_bias.size-1025"]["got"]


def test_the_newest_releases_server(project):
    selection = " or ".join(IN_ITS_SERVER)
    run = vllm(project, NEWEST, PROFILE, "-k", selection, options={"frontend": "python"})
    assert failures(run) == IN_ITS_SERVER


def test_a_forks_own_field_and_a_lost_bound(project):
    env = fork(
        project.folder,
        "0.30.0",
        (
            "sampling_params.py",
            '    min_tokens: int = 0\n    "',
            '    boost: int = 0\n    min_tokens: int = 0\n    "',
        ),
        ("sampling_params.py", "        self._validate_stop_token_ids(model_config)\n", ""),
    )
    selection = "boost.2e64 or boost.zero or TOK-3.stop_token_ids+min_tokens.rows"
    run = vllm(project, "0.30.0", PROFILE, "-k", selection, env=env)
    assert set(failures(run)) == {"NUM-3.boost.2e64", "TOK-3.stop_token_ids+min_tokens.rows"}


def test_the_kits_own_settings_do_not_pick_a_runner_without_the_fault(project):
    """As in 0.28.0, experts and embeddings get the older runner, which has no such limit."""
    head = '        """Collect features not yet supported by the V2 model runner."""\n'
    older = (
        "        if self.model_config.is_moe or self.model_config.enable_prompt_embeds:\n"
        '            return ["these"]\n'
    )
    env = fork(project.folder, "0.30.0", ("config/vllm.py", head, head + older))
    selection = "LIM-3.logit_bias.size-1025 or long-embeddings"
    run = vllm(project, "0.30.0", PROFILE, "-k", selection, env=env)
    assert failures(run) == {"LIM-3.logit_bias.size-1025": "crashed"}
    assert run.statuses("LEN-2.prompt.long-embeddings") == {"passed"}


def test_llama_server_wraps_token_ids(project):
    run = llama(project, "llama", PROFILE, "--vllm-guards-only=token_ids")
    assert failures(run)["TOK-2.prompt.wraps-32"] == "accepted"
    assert run.statuses("TOK-1") == run.statuses("TOK-2.prompt.rows") == {"passed"}


def test_llama_cpp_python_dies_of_a_grammar(project):
    run = llama(project, "llama-python", PROFILE, "-k", "grammar.unclosed or grammar.ordinary")
    assert failures(run)["GRA-2.grammar.unclosed"] == "crashed"
    assert run.statuses("GRA-1.grammar.ordinary") == {"passed"}
