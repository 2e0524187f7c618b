"""The simulation on the reference engine: what it reaches, that it repeats, and its fixtures."""

import json
import shlex

import pytest
from harness import results

from pytest_vllm_guards.contract.oracle import right_answer
from pytest_vllm_guards.contract.stepping import Ask

TRAFFIC = ("--vllm-guards-profile=serving", "--vllm-guards-only=cancellation,batching,caching")
STATES = {"preemption", "eviction", "cache hit", "cache reset", "rejected draft", "mixed step"}
STATES |= {f"abort while {it}" for it in ("waiting", "prefilling", "decoding", "preempted")}


def test_the_reference_engine_passes_and_every_state_is_reached(project):
    run = project.guards("reference", *TRAFFIC, "--vllm-guards-examples=5")
    assert run.code == 0, run.output
    assert set(run.report["reached"]) >= STATES
    assert run.statuses("CAN-1.stepped.preempted") == {"passed"}


def test_a_seed_gives_one_report_and_its_command_replays_the_shrunk_schedule(project):
    def run(*more):
        options = {"name": "a_hit_leaves_the_block_free"}
        return project.guards("serving_faults:planted", *TRAFFIC, *more, options=options)

    few = ("-k", "CAC-5", "--vllm-guards-examples=5")
    alone, again = (run(*few) for _ in range(2))
    assert alone.checks() == again.checks()
    assert alone.report["findings"] == again.report["findings"]
    assert alone.checks() != run(*few, "--vllm-guards-seed=1").checks()

    failure = alone.checks()["CAC-5.search"]
    words = shlex.split(failure["repeat"])
    (schedule,) = (json.loads(it.partition("=")[2]) for it in words if "-replay=" in it)
    assert len(schedule["moves"]) <= 8
    assert "step 1: " in failure["output"]
    again = project.pytest(*words[1:], f"--vllm-guards-report={project.report}")
    assert again.checks()["CAC-5.search"]["got"] == failure["got"]


def test_a_replay_that_is_no_schedule_says_so():
    (result,) = results(
        "pytest_vllm_guards.targets.reference:ReferenceTarget", "CAC-5", replay={"moves": 1}
    )
    assert (result.status, "is no schedule" in result.reason) == ("unsupported", True)


@pytest.mark.parametrize("change", [{"prompt": "bbcdef"}, {"adapter": 1}, {"embeddings": True}])
def test_the_oracle_reads_all_that_it_is_given(change):
    asked = {"name": "A", "prompt": "abcdef", "max_tokens": 12}
    assert right_answer(Ask(**asked)).tokens != right_answer(Ask(**asked | change)).tokens


def test_an_engines_own_test_finds_a_planted_fault(project):
    project.write(
        "test_mine.py",
        """
        import pytest
        from hypothesis import given, settings
        from serving_faults import planted

        from pytest_vllm_guards.contract import Config
        from pytest_vllm_guards.doubles import assert_schedule_holds
        from pytest_vllm_guards.targets.reference import ReferenceTarget

        ENGINES = {"sound": ReferenceTarget(), "broken": planted("a_hit_leaves_the_block_free")}


        @pytest.mark.parametrize("name", ENGINES)
        def test_schedules(name, guards_schedules, guards_oracle_class):
            ENGINES[name].start(Config())

            @settings(derandomize=True, max_examples=60, deadline=None, phases=["generate"])
            @given(guards_schedules())
            def holds(schedule):
                stepper = ENGINES[name].stepper(schedule)
                assert isinstance(stepper.model, guards_oracle_class)
                assert_schedule_holds(schedule, stepper)

            holds()
        """,
    )
    run = project.pytest("-rA")
    assert "PASSED test_mine.py::test_schedules[sound]" in run.output
    assert "FAILED test_mine.py::test_schedules[broken]" in run.output
    assert "as it does alone with no cache" in run.output
