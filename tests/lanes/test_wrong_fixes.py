"""Forks of fixed releases, each with subtly wrong fixes that different requirements must catch."""

from engines import GATE, NEWEST, fork, vllm

INPUTS = "v1/engine/input_processor.py"
BOUND = "if not 0 <= sampling_params.routed_experts_prompt_start <= prompt_len:"
STRIP = "def strip_speculative_padding(token_ids: list[int]) -> list[int]:\n"
GUARDS = "--vllm-guards-only=offsets,padding"


def stripping(body):
    return ("v1/structured_output/utils.py", STRIP, f"{STRIP}    {body}\n")


def broken(run):
    return {check["requirement"] for check in run.checks(status="failed").values()}


def test_a_debug_check_a_lost_slice_and_a_filter(project):
    env = fork(
        project.folder,
        "0.30.0",
        (INPUTS, BOUND, BOUND.replace("if not", "if __debug__ and not")),
        (
            "v1/core/sched/scheduler.py",
            "token_start=prompt_start,",
            "token_start=min(prompt_start, request.num_prompt_tokens - 1),",
        ),
        stripping("return [token for token in token_ids if token >= 0]"),
    )
    assert broken(vllm(project, "0.30.0", GUARDS, env=env)) == {"OFF-4", "OFF-5", "OFF-6", "PAD-2"}


def test_one_undone_line_fails_upstreams_baseline(project):
    env = fork(project.folder, "0.30.0", stripping("return token_ids"))
    run = vllm(project, "0.30.0", GATE, "-k", "UNA-2.RandomDataset or xgrammar.sync", env=env)
    assert run.code == 1
    assert "a new failure" in run.report["gate"]["problems"]["PAD-1.xgrammar.sync.trailing"]
    assert run.checks()["UNA-2.RandomDataset"]["waiver"]


def test_a_check_for_token_ids_only_and_an_unguarded_mask_fill(project):
    env = fork(
        project.folder,
        NEWEST,
        (INPUTS, BOUND, BOUND.replace("if not", "if prompt_token_ids and not")),
        ("v1/structured_output/__init__.py", "if token == -1:", "if i == len(req_tokens):"),
    )
    run = vllm(project, NEWEST, "-k", "OFF-2 or OFF-5 or xgrammar", env=env)
    assert set(run.checks("OFF", "failed")) == {"OFF-5.length+1.embeddings"}
    assert run.statuses("PAD-1.xgrammar.sync") == {"passed"}
    assert run.statuses("PAD-1.xgrammar.async.trailing") == {"failed"}


def test_a_scan_of_the_vocabulary_in_the_python_front_end(project):
    env = fork(
        project.folder,
        "0.30.0",
        (INPUTS, BOUND, f"max(range(self.model_config.get_vocab_size()))\n            {BOUND}"),
    )
    run = vllm(project, "0.30.0", "-k", "VOC-1", env=env)
    assert run.statuses("VOC-1") == {"failed"}


def test_a_mask_made_from_the_tokenizers_length(project):
    options = {"engine_args": {"masked_token_ids": list(range(299, 384))}}
    run = vllm(project, NEWEST, "-k", "UNA-1.greedy or UNA-1.assigned", options=options)
    assert set(run.checks(status="failed")) == {"UNA-1.greedy.hole", "UNA-1.assigned.edges"}
