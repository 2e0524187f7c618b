"""examples/guarded_vllm on the newest vLLM: the real engine that passes `hardened`.

These take several whole runs, so pytest finds them only by this file's name.
"""

import contextlib
import dataclasses
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from engines import NEWEST, fork, python_of, vllm
from harness import ROOT

from pytest_vllm_guards.contract.requirements import EXACT, PROFILES, SERVING, TRAFFIC
from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.settings import Settings

SOURCE = ROOT / "examples" / "guarded_vllm"
PROFILE = "--vllm-guards-profile=hardened"
# For each guard, a check that fails without it.
NEEDED_FOR = {
    "arrival_ties": "CAC-4.stepped.siblings.by-priority",
    "called_off_blocks": "CAC-3.stepped.preemption.mid-prefill.by-priority",
    "tiny_chunks": "CAC-1.stepped.one-token-left.tiny-chunks",
    "array_bounds": "GRA-3.json_schema.costly-items",
    "bad_words": "TOK-3.bad_words.input-only",
    "benchmark_prompts": "UNA-2.RandomDataset",
    "dead_ends": "GRA-3.regex.late-dead-end",
    "deep_constraints": "GRA-3.outlines.regex.deep",
    "draft_padding": "GRA-6.guidance.async.minus-2",
    "list_items": "NUM-3.allowed_token_ids.ragged",
    "list_sizes": "LIM-3.logit_bias.size-1025",
    "nan_bias": "NUM-2.logit_bias.value-nan",
    "outlines_bounds": "GRA-3.outlines.json_schema.wide-range",
    "outlines_padding": "GRA-5.outlines",
    "output_length": "LEN-3.max_tokens.2e31-1",
    "prompt_ids": "NUM-2.prompt.fraction",
    "seed": "NUM-3.seed.2e63",
    "trace_replay": "LIM-3.trace_decode_token_ids.size-0",
    "unassigned_ids": "UNA-1.greedy.hole",
    "wire": "NUM-3.top_k.2e64",
}
NEEDED_BEHIND_THE_SERVER = {
    "body_shape": "NUM-3.structured_outputs.number",
    "call_surrogates": "TOO-4.call.value-surrogate",
    "deep_arguments": "TOO-3.chat.arguments.deep",
    "long_conversations": "BOD-4.chat.messages",
    "named_tools": "TOO-3.chat.shape.tools.0.function.missing",
    "content_parts": "MED-3.chat.image.shape.messages.0.content.0.type.null",
    "empty_embeddings": "MED-3.chat.tensor.shape.no-rows",
    "unsent_media": "MED-3.chat.retry.image.bad-value",
}
NEEDED_FOR_EXACT = {
    "answer_logprobs": "STR-7.responses.logprobs",
    "deepseek_steps": "CAL-1.call.deepseek_v31.chat.mixed.streamed",
    "hermes_text": "CAL-1.chat.own-marker.whole",
    "held_back_markers": "CAL-1.chat.unmet-stop.streamed",
    "item_parts": "REP-7.part.responses.answer.last-answer-part",
    "previous_response": "REP-13.previous.call",
    "harmony_preamble": "REP-13.harmony.instructions.replaced",
    "prefill": "REP-7.prefill.messages",
    "anthropic_errors": "REP-11.messages.wrong-type",
    "cached_batches": "REP-4.cached.batch",
    "held_text": "TXT-5.byte_level.completions.cut-in-a-token",
    "logprob_bytes": "TXT-7.byte_level.chat.characters",
    "textless_logprobs": "TXT-7.byte_level.responses.stopped",
    "top_logprobs": "SAM-12.chat.logprobs.unlikely",
    "chosen_ranks": "SAM-7.chosen.ranks",
    "stopped_calls": "STR-6.chat.stop-in-a-call",
    "reasoning_count": "STR-6.reasoning-tokens.chat.stop",
    "partial_hit_blocks": "LAY-7.partial-hits",
    "states_in_flight": "LAY-7.steps-in-flight",
    "window_handover": "TRA-6.window-edge",
    "idle_reservation": "TRA-6.longest.full",
    "window_reservation": "TRA-1.two-loads.window",
}
LATE = {
    "GRA-3.regex.late-dead-end",
    "GRA-3.regex.late-nothing-allowed",
    "GRA-3.grammar.late-endless",
}
# At the edge of what each guard refuses.
SERVED_BY_STOCK = """
    import json
    from pytest_vllm_guards.contract import Case, Request

    def array(**keywords):
        return json.dumps({"type": "array", "items": {"type": "integer"}, **keywords})

    def unrolled(**keywords):
        return array(items={"type": "integer", "multipleOf": 3}, **keywords)

    PARAMS = {
        "many-items": {"json_schema": array(minItems=100_000)},
        "most-items": {"json_schema": array(minItems=2**31 - 1)},
        "no-real-maximum": {"json_schema": array(maxItems=2**31 - 1)},
        "many-unrolled-items": {"json_schema": unrolled(minItems=100_000)},
        "unrolled-maximum": {"json_schema": unrolled(maxItems=1000)},
        "property-named-like-a-bound": {
            "json_schema": json.dumps({"type": "object", "properties": {"minItems": {}}})
        },
        "live-branch": {"regex": r"z[^\\s\\S]|!"},
        "huge-max-tokens": {"max_tokens": 10**9},
        "huge-min-tokens": {"max_tokens": 10**9, "min_tokens": 10**6},
        "largest-seed": {"seed": 2**63 - 1},
        "smallest-seed": {"seed": -(2**63)},
        "largest-seeds": {"seed": 2**63 - 2, "n": 2},
        "huge-top-k": {"top_k": 2**63},
        "most-allowed-ids": {"allowed_token_ids": [5] * 1024},
        "an-unassigned-allowed-id": {"allowed_token_ids": [5, 383]},
        "most-stop-ids": {"stop_token_ids": list(range(1, 128)), "min_tokens": 1},
        "stop-ids-with-no-minimum": {"stop_token_ids": list(range(1, 129))},
        "infinite-bias": {"logit_bias": {"5": float("-inf")}},
        "astral-words": {"bad_words": ["\\U0001f600"], "stop": ["\\U0001f600"]},
        "true-logprobs": {"logprobs": True},
    }

    def pytest_vllm_guards_cases(engine):
        return [
            Case("limits", name, "valid", Request([1, 2, 3], {"max_tokens": 2, **params}))
            for name, params in PARAMS.items()
        ]
"""


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    """Installed beside the engine, whose environment other lanes need as it is."""
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(SOURCE, folder / "source")
    pip = [python_of(f"vllm-{NEWEST}"), "-m", "pip", "install", "-q", "--no-build-isolation"]
    subprocess.run([*pip, "--no-deps", "--target", folder / "site", source], check=True)
    return folder / "site"


def test_the_wheel_fails_only_for_its_rust_benchmark(project, plugin):
    run = vllm(project, NEWEST, PROFILE, env={"PYTHONPATH": str(plugin)}, settle=3.5)
    assert list(run.checks(status="failed")) == ["UNA-2.vllm-rs"], run.output
    assert {name for name, verdict in run.verdicts.items() if verdict != "pass"} == {"unassigned"}
    assert not run.report["incidents"]


@pytest.mark.parametrize("frontend", ["offline", "python"])
def test_without_the_rust_binary_it_earns_a_certificate(project, plugin, frontend):
    build = Path(fork(project.folder, NEWEST)["PYTHONPATH"])
    (build / "vllm" / "vllm-rs").unlink()
    env, options = {"PYTHONPATH": f"{build}:{plugin}"}, {"frontend": frontend}
    run = vllm(project, NEWEST, PROFILE, env=env, options=options, settle=3.5)
    assert run.code == 0, run.output
    assert run.verdicts == dict.fromkeys(PROFILES["hardened"], "pass")
    assert run.statuses("GRA-6") == {"passed"}

    kit = Path(sys.executable).with_name("vllm-guards")
    for program, words in (
        ("openssl", "genpkey -algorithm ed25519 -out key.pem"),
        ("openssl", "pkey -in key.pem -pubout -out public.pem"),
        (kit, "attest report.json --key key.pem -o signed.json"),
        (kit, "verify signed.json --report report.json --key public.pem --require hardened"),
    ):
        subprocess.run([program, *words.split()], cwd=project.folder, check=True)


# Whole bodies go to the Python server with either.
@pytest.mark.parametrize(("frontend", "guards"), [("offline", TRAFFIC), ("python", SERVING)])
def test_it_passes_the_guards_of_serving(project, plugin, frontend, guards):
    flags = ["--vllm-guards-profile=serving", f"--vllm-guards-only={','.join(guards)}"]
    env, options = {"PYTHONPATH": str(plugin)}, {"frontend": frontend}
    run = vllm(project, NEWEST, *flags, env=env, options=options)
    assert [run.verdicts[each] for each in guards] == ["pass"] * len(guards), run.output
    assert not run.report["incidents"]


def test_it_passes_the_guards_of_exact(project, plugin):
    flags = ["--vllm-guards-profile=exact", f"--vllm-guards-only={','.join(EXACT)}"]
    run = vllm(project, NEWEST, *flags, env={"PYTHONPATH": str(plugin)})
    assert run.verdicts == dict.fromkeys(EXACT, "pass"), run.output
    assert not run.report["incidents"]


@pytest.mark.parametrize("guarded", [False, True], ids=["stock", "guarded"])
def test_what_stock_serves_is_still_served_and_late_dead_ends_are_seen(project, plugin, guarded):
    project.write("conftest.py", SERVED_BY_STOCK)
    env = {"PYTHONPATH": str(plugin)} if guarded else {}
    run = vllm(project, NEWEST, PROFILE, "-k", " or ".join(["LIM-1.added", *LATE]), env=env)
    assert run.statuses("LIM-1.added") == {"passed"}, run.output
    assert set(run.checks(status="passed" if guarded else "failed")) >= LATE


def test_each_guard_has_its_check():
    files = (SOURCE / "guarded_vllm" / "guards").glob("[a-z]*.py")
    listed = NEEDED_FOR | NEEDED_BEHIND_THE_SERVER | NEEDED_FOR_EXACT
    assert sorted(each.stem for each in files) == sorted(listed)


@pytest.mark.parametrize(
    ("frontend", "needed"),
    [("offline", NEEDED_FOR), ("python", NEEDED_BEHIND_THE_SERVER), ("offline", NEEDED_FOR_EXACT)],
    ids=["offline", "python", "exact"],
)
def test_taking_out_any_one_guard_turns_a_check_red(tmp_path, frontend, needed):
    left_out = tmp_path / "left-out"
    left_out.touch()
    python = str(python_of(f"vllm-{NEWEST}"))
    options = {"named_in": str(left_out), "frontend": frontend}
    settings = Settings("vllm", python=python, options=options, timeout=15, settle=0, memory=1024)
    location = Location("guarded_target", "AllButOne", (str(Path(__file__).parent), str(SOURCE)))
    conductor = Conductor(settings, location, lambda line: None)
    with contextlib.closing(conductor.pool):
        engine = conductor.describe()
        checks = {each.id: each for each in catalogue(PROFILES["exact"], engine)}

        def status(check):
            # Under an ID of its own, or the conductor would give the result that it has.
            renamed = dataclasses.replace(checks[check], id=f"{check}.{left_out.read_text()}")
            return conductor.result(renamed, [], engine).status

        with_all = {guard: status(check) for guard, check in needed.items()}
        # Trace replay is off by default, so a clean refusal there is `unsupported`.
        assert with_all == {g: "unsupported" if g == "trace_replay" else "passed" for g in needed}
        without = {}
        for guard, check in needed.items():
            conductor.pool.end_all()
            left_out.write_text(guard)
            without[guard] = status(check)
        assert without == dict.fromkeys(needed, "failed")
