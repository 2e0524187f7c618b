import json

import pytest
from faults import planted
from harness import results
from servers import KEY, launching, serving

from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.targets.http.address import check_url

ROWS = {"vocab_size": 320}


def statuses(url, prefix, **how):
    return {result.status for result in results(url, prefix, **how)}


@pytest.mark.parametrize(
    "url",
    ["http://127.0.0.1:1", "https://LOCALHOST/v1/", "http://127.8.9.1", "http://[::1]:80/a"],
)
def test_a_loopback_url_needs_no_flag(url):
    assert check_url(url, allow_remote=False) is None


@pytest.mark.parametrize(
    "host",
    ["example.invalid", "127.0.0.1.invalid", "localhost.invalid", "192.0.2.1", "[::ffff:c000:201]"],
)
def test_any_other_host_needs_the_flag(host):
    with pytest.raises(GuardsError, match="allow-remote"):
        check_url(f"http://{host}:8000", allow_remote=False)
    assert check_url(f"http://{host}:8000", allow_remote=True) is None


@pytest.mark.parametrize(
    "url",
    [
        "http://localhost:hunter2@example.invalid",
        "http://localhost/?key=hunter2",
        "http://localhost\\.invalid",
        "http://localhost:99999",
        "http://local\nhost",
        "ftp://localhost",
        "http://",
        "http://[::1",
    ],
)
def test_a_malformed_url_is_refused_and_not_repeated(url):
    with pytest.raises(GuardsError) as refusal:
        check_url(url, allow_remote=True)
    assert "hunter2" not in str(refusal.value)


def test_a_sound_server_proves_what_can_be_seen_and_no_more(project):
    with serving(token_seconds=0) as server:
        run = project.guards(f"{server.url}/v1/", "-n2", options=ROWS)
    assert run.verdicts == {
        "offsets": "pass",
        "padding": "unproven",
        "unassigned": "pass",
        "vocab_cost": "unproven",
    }
    assert (run.code, run.report["target"]["version"]) == (1, "1.2")
    assert run.statuses("OFF-5.length+1.chat-stream") == {"passed"}
    assert run.statuses("OFF-4") == run.statuses("OFF-6") == run.statuses("PAD") == {"unsupported"}


def test_routing_is_judged_where_the_server_has_it_on():
    with serving("routes") as server:
        assert statuses(server.url, "OFF-4.length") == {"passed"}
        assert statuses(server.url, "OFF-3") == {"unsupported"}


@pytest.mark.parametrize(
    ("habit", "fault", "options", "status"),
    [
        ("", "upstream_unmasked", ROWS, "failed"),
        ("clamps-the-bias", "upstream_unmasked", ROWS, "failed"),
        ("clamps-the-bias", None, ROWS, "unsupported"),
        ("", None, {}, "unsupported"),
        ("", None, {**ROWS, "dialect": "openai"}, "unsupported"),
    ],
)
def test_sampling_is_proven_only_by_a_bias_without_limit(habit, fault, options, status):
    with serving(habit, engine=fault and planted(fault)) as server:
        assert statuses(server.url, "UNA-1.greedy", options=options) == {status}


def test_the_users_tokenizer_names_the_holes(tmp_path):
    letters = {chr(33 + n): n for n in range(94)}
    file = tmp_path / "tokenizer.json"
    file.write_text(json.dumps({"model": {"vocab": {**letters, "high": 299}}}))
    with serving() as server:
        (result,) = results(server.url, "UNA-1.greedy.hole", options={"tokenizer": str(file)})
    assert "no token owns [94]" in result.got


def test_a_dialect_renames_the_offset_and_widens_its_range():
    with serving("sglang") as server:
        assert statuses(
            server.url, ("OFF-2.minus", "OFF-2.length"), options={"dialect": "sglang"}
        ) == {"passed"}
        assert statuses(server.url, "OFF-2.minus", options={"dialect": "openai"}) == {"unsupported"}


@pytest.mark.parametrize(("fault", "status"), [(None, "passed"), ("starts_one_late", "failed")])
def test_routing_rows_are_judged_in_the_dialect_of_sglang(fault, status):
    with serving("sglang", engine=fault and planted(fault)) as server:
        assert statuses(server.url, "OFF-4.zero", options={"dialect": "sglang"}) == {status}


@pytest.mark.parametrize(("dialect", "fails"), [("openai", True), ("tgi", False)])
def test_tgi_may_refuse_a_top_p_of_one(dialect, fails):
    def meddle(handler, body):
        if refused := (body or {}).get("top_p") == 1:
            handler.refuse(422, "top_p must be below 1")
        return refused

    with serving(meddle=meddle) as server:
        found = statuses(server.url, "NUM-1.top_p", options={"dialect": dialect})
    assert found == ({"passed", "failed"} if fails else {"passed"})


@pytest.mark.parametrize("habit", ["chat-only", "tokens-only"])
def test_a_server_with_one_form_of_prompt_is_checked_with_that(habit):
    with serving(habit) as server:
        assert statuses(server.url, ("OFF-1.length", "OFF-2.length+1")) == {"passed"}


def test_a_feature_that_is_forbidden_is_rejected_and_no_internal_error():
    with serving("forbids") as server:
        (result,) = results(server.url, "OFF-3.minus-1")
    assert (result.status, result.outcome) == ("passed", "rejected")


@pytest.mark.parametrize(
    ("habit", "outcome", "words"),
    [
        ("ignores-everything", "accepted", ""),
        ("errs", "errored", "HTTP 500"),
        ("redirects", "errored", "HTTP 307"),
        ("babbles", "errored", "not JSON"),
        ("floods", "errored", "over the limit"),
        ("drips", "hung", "no answer"),
        ("hangs", "hung", "no answer"),
    ],
)
def test_a_bad_answer_fails(habit, outcome, words):
    with serving(habit) as server:
        (result,) = results(server.url, "OFF-3.minus-1", timeout=0.5 if outcome == "hung" else 30)
    assert (result.status, result.outcome) == ("failed", outcome)
    assert words in result.got
    assert "/elsewhere" not in [path for path, _ in server.seen]


@pytest.mark.parametrize(
    ("habit", "words"),
    [
        ("refuses-all", "rejected"),
        ("errs-all", "HTTP 500"),
        ("drips-all", "no whole reply"),
        ("drips-its-models", "no whole reply"),
        ("hangs-all", "does not answer"),
        ("redirects-all", "not followed"),
        ("wants-a-key", "VLLM_GUARDS_API_KEY"),
    ],
)
def test_a_server_that_serves_nothing_is_a_set_up_error(habit, words):
    with serving(habit) as server, pytest.raises(GuardsError, match=words):
        next(results(server.url, timeout=0.4 if habit.startswith(("drips", "hangs")) else 30))


def test_refusing_all_but_the_canary_earns_nothing():
    with serving("refuses-all-but-the-canary") as server:
        assert statuses(server.url, "", options=ROWS) == {"unsupported"}


def test_a_dead_server_fails_one_check_and_leaves_the_rest_not_run(project):
    with serving("dies") as server:
        run = project.guards(server.url)
    (killer,) = run.checks(status="failed").values()
    later = run.report["checks"][run.report["checks"].index(killer) + 1 :]
    assert killer["outcome"] == "crashed"
    assert {each["status"] for each in later} == {"not_run"}
    assert (run.code, run.report["complete"]) == (1, False)


def test_a_launched_server_is_restarted(project):
    run = project.guards(*launching("dies"), "-k", "OFF-3 and (minus-1 or twice)")
    assert run.checks()["OFF-3.minus-1"]["outcome"] == "crashed"
    assert run.statuses("OFF-3.twice-length") == {"passed"}


def test_a_launched_python_server_is_tried_under_optimization(project):
    run = project.guards(*launching("asserts"), "-k", "OFF-2.minus-1 or OFF-6.minus-1")
    assert run.statuses("OFF-2.minus-1") == {"passed"}
    assert run.statuses("OFF-6.minus-1") == {"failed"}


def test_a_launch_that_fails_says_why(project):
    url, _ = launching()
    run = project.guards(url, "--vllm-guards-launch=echo no such model; exit 3")
    assert run.code == 4
    assert "exited with code 3" in run.output
    assert "| no such model" in run.output


def test_a_launch_does_not_take_another_server_for_its_own(project):
    with serving() as server:
        run = project.guards(server.url, "--vllm-guards-launch=sleep 60")
    assert (run.code, server.seen) == (4, [])
    assert "already" in run.output


def test_the_api_key_is_sent_and_never_shown(project):
    url, launch = launching("wants-a-key")
    args = (f"{launch} --api-key {KEY}", "-k", "OFF-3.minus-1", "--junitxml=junit.xml", "-v")
    run = project.guards(url, *args, "--vllm-guards-repro=repro", env={"VLLM_GUARDS_API_KEY": KEY})
    assert "the key is REDACTED" in run.output
    written = run.output + project.report.read_text() + (project.folder / "junit.xml").read_text()
    written += "".join(each.read_text() for each in (project.folder / "repro").iterdir())
    assert KEY[:2] + "-a" not in written
