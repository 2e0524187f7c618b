"""Sound forks whose scheduler tells its runner something new are never called faulty."""

from engines import NEWEST, fork, vllm

OUTPUT, SCHEDULER = "v1/core/sched/output.py", "v1/core/sched/scheduler.py"
RUNNER = "v1/worker/gpu/model_runner.py"
SENDING = "        return scheduler_output\n"
PROFILE = "--vllm-guards-profile=serving"
SIMULATED = "CAC-1.stepped.other-first-half or BAT-1.stepped.rising or CAC-5.search"
REAL_CRASH = "LIM-3.allowed_token_ids.size-1025"

# A declared field: the cached part of a prompt is no longer told in num_computed_tokens.
CACHED_APART = (
    (OUTPUT, "    replay_start: int = 0\n", "    replay_start: int = 0\n    cached: int = 0\n"),
    (
        SCHEDULER,
        SENDING,
        "        for new in scheduler_output.scheduled_new_reqs:\n"
        "            new.cached, new.num_computed_tokens = new.num_computed_tokens, 0\n" + SENDING,
    ),
    (
        RUNNER,
        "            prompt_len = new_req_data.prompt_len\n",
        "            prompt_len = new_req_data.prompt_len\n"
        "            new_req_data.num_computed_tokens += new_req_data.cached\n"
        # True of every real request, and not of one that the kit admits with no cache.
        "            assert new_req_data.cached < 190 or new_req_data.block_ids\n",
    ),
)
# Attributes that no class declares: a request's further blocks travel apart, beside a step's name.
BLOCKS_APART = (
    (
        SCHEDULER,
        SENDING,
        "        scheduler_output.trace_id = 'step'\n"
        "        old = scheduler_output.scheduled_cached_reqs\n"
        "        old.grown, old.new_block_ids = old.new_block_ids, [None] * len(old.req_ids)\n"
        + SENDING,
    ),
    (
        RUNNER,
        "reqs.num_computed_tokens, reqs.new_block_ids\n",
        "reqs.num_computed_tokens, getattr(reqs, 'grown', reqs.new_block_ids)\n",
    ),
)


def set_aside(run):
    return {name: it["reason"] for name, it in run.checks().items() if it.get("misfit")}


def test_a_new_field_of_a_request(project):
    env = fork(project.folder, NEWEST, *CACHED_APART)
    cached = "OFF-1.long or OFF-5.length.long-tokens"
    chosen = f"{SIMULATED} or {cached} or OFF-2.minus-1 or UNA-1.assigned.added"
    run = vllm(project, NEWEST, PROFILE, "-k", chosen, "--vllm-guards-examples=2", env=env)
    assert not run.checks(status="failed"), run.output
    assert not run.report["incidents"]
    reasons = set_aside(run)
    assert {"CAC-1.stepped.other-first-half", "CAC-5.search"} <= reasons.keys()
    # The scripted worker, and the admission before it, meet it once a prompt is in the cache.
    assert {"OFF-5.length.long-tokens", "OFF-1.long"} <= reasons.keys()
    assert all("NewRequestData.cached" in each for each in reasons.values())
    assert run.statuses("OFF-2.minus-1") == run.statuses("UNA-1.assigned.added") == {"passed"}


def test_new_attributes_of_a_step_hide_no_fault_of_the_runner(project):
    env = fork(project.folder, NEWEST, *BLOCKS_APART)
    chosen = f"{SIMULATED} or {REAL_CRASH} or NUM-3.top_k.2e64 or OFF-1.long"
    run = vllm(project, NEWEST, PROFILE, "-k", chosen, "--vllm-guards-examples=2", env=env)
    assert set(run.checks(status="failed")) == {REAL_CRASH, "NUM-3.top_k.2e64"}, run.output
    assert not run.report["incidents"]
    assert "CachedRequestData.grown,SchedulerOutput.trace_id" in set_aside(run)["CAC-5.search"]
    assert run.statuses("OFF-1.long") == {"passed"}


def test_a_field_that_is_declared_harmless_hides_nothing(project):
    edit = (SCHEDULER, SENDING, "        scheduler_output.trace_id = 'step'\n" + SENDING)
    env, options = fork(project.folder, NEWEST, edit), {"harmless": "SchedulerOutput.trace_id"}
    stock_fault = "CAC-4.stepped.siblings.by-priority"
    chosen = f"BAT-1.stepped.rising or {stock_fault}"
    run = vllm(project, NEWEST, PROFILE, "-k", chosen, env=env, options=options)
    assert run.statuses("BAT-1.stepped.rising") == {"passed"}
    assert run.statuses(stock_fault) == {"failed"}
    assert "declared harmless: SchedulerOutput.trace_id" in run.output


def test_a_part_that_has_moved_is_said_once_and_the_rest_runs(project):
    source = "distributed/aux_output_connector/worker.py"
    env = fork(
        project.folder,
        NEWEST,
        (source, "def get_aux_output_connector(", "def connector_for("),
        (
            RUNNER,
            "    get_aux_output_connector,\n",
            "    connector_for as get_aux_output_connector,\n",
        ),
    )
    run = vllm(project, NEWEST, "-k", "OFF-1.zero or OFF-4.zero or OFF-3.minus-1", env=env)
    assert run.statuses("OFF-3.minus-1") == {"passed"}
    assert set(set_aside(run)) == {"OFF-1.zero", "OFF-4.zero"}
    assert run.output.count("get_aux_output_connector") == 1
    assert "Traceback" not in run.output
