"""A baseline in whole runs of pytest. test_baseline.py has the gate's rules, one by one."""

import shutil
from xml.etree import ElementTree

import pytest
from harness import Project
from reports import command

WRITE, GATE = "--vllm-guards-write-baseline=guards.toml", "--vllm-guards-baseline=guards.toml"
ENTRY = '[[waive]]\nreason = "r"\nstatus = "failed"\noutcome = "accepted"\nchecks = ["{}"]\n'
MORE_GUARDS = ("--vllm-guards-profile=hardened", "--vllm-guards-only=limits,padding,unassigned")
FORK = """
    import dataclasses

    from faults import planted
    from pytest_vllm_guards.contract import Rejected, Unsupported
    from pytest_vllm_guards.targets.reference import ReferenceTarget


    def target(changes):
        class Fork(type(planted("upstream_unmasked")) if "fault" in changes else ReferenceTarget):
            def start(self, config):
                described = super().start(config)
                offer = {"fields": {"n": "count", "top_k": "count"}}
                offer["generators"] = ["random-prompt", "bench", "serve"]
                if "no field" in changes:
                    del offer["fields"]["top_k"]
                if "no generator" in changes:
                    offer["generators"].remove("serve")
                if "no backend" in changes:
                    offer["grammar_backends"] = described.grammar_backends[:1]
                if "no program" in changes:
                    offer["absent_programs"] = {"bench": "toy-bench"}
                return dataclasses.replace(described, **offer)

            def admit(self, request):
                if "one completion" in changes and request.params.get("n") not in (None, 1):
                    return Rejected("n must be 1", parameter="n")
                return super().admit(request)

            def draw(self, generator, per_entry):
                if generator == "bench" and "no benchmark" in changes:
                    raise Unsupported("the program has no such command")
                return super().draw(generator, per_entry)

        return Fork()
"""


def fork(project, *flags, changes=()):
    project.write("fork.py", FORK)
    usual = ("--vllm-guards-only=unassigned", "--vllm-guards-examples=2", "--junitxml=junit.xml")
    return project.guards("fork:target", *usual, *flags, options={"changes": changes})


def red_tests(project):
    cases = ElementTree.parse(project.folder / "junit.xml").iter("testcase")
    return {each.get("name"): fail.text for each in cases for fail in each.iter("failure")}


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("upstream"))
    run = fork(project, *MORE_GUARDS, WRITE)
    assert run.code == 0, run.output
    return project


@pytest.fixture
def gated(project, upstream):
    """A project with the baseline of a sound engine."""
    shutil.copy(upstream.folder / "guards.toml", project.folder)
    return project


def test_a_fault_is_red_until_it_is_waived_and_its_waiver_once_it_is_mended(gated):
    held = ("--vllm-guards-baseline=old.toml", WRITE)
    shutil.copy(gated.folder / "guards.toml", gated.folder / "old.toml")
    new = fork(gated, *held, changes=["fault"])
    assert new.code == 1
    assert "a new failure: fix it, or accept it with --vllm-guards-write-baseline" in new.output

    same = fork(gated, GATE, "-x", "-n1", changes=["fault"])
    assert (same.code, same.verdicts, same.report["complete"]) == (0, {"unassigned": "fail"}, True)
    assert all(each["waiver"] for each in same.checks(status="failed").values())
    assert not any("waiver" in each for each in same.checks(status="passed").values())

    mended = fork(gated, GATE)
    assert (mended.code, mended.verdicts) == (1, {"unassigned": "pass"})
    assert "it passes now, so its entry is stale: remove it" in mended.output


def test_a_fork_that_offers_less_is_red_in_the_gate_in_junit_and_in_diff(gated, upstream):
    losses = {
        "one completion": ("LIM-4.n", "is now refused"),
        "no field": ("LIM-4.top_k", "is gone"),
        "no backend": ("PAD-1.", "is gone"),
        "no generator": ("UNA-2.serve", "is gone"),
        "no benchmark": ("UNA-2.bench", "has become unsupported"),
    }
    run = fork(gated, *MORE_GUARDS, GATE, changes=list(losses))
    assert (run.code, set(run.verdicts.values())) == (1, {"pass"}), run.output
    problems = run.report["gate"]["problems"]
    broke = command("diff", "--all", upstream.report, gated.report).output.partition("\nbroke (")[2]
    for name, words in losses.values():
        assert any(each.startswith(name) and words in problems[each] for each in problems)
        assert f"  {name}" in broke.partition("\n\n")[0]
    assert {"LIM-4.n", "UNA-2.bench"} <= set(red_tests(gated))


def test_junit_is_red_where_the_gate_is_and_no_check_failed(gated):
    assert fork(gated, GATE, changes=["no generator"]).code == 1
    assert "UNA-2.serve: this check is gone" in red_tests(gated)["verdict"]


def test_writing_the_gates_own_file_accepts_a_change(gated):
    assert fork(gated, GATE, WRITE, changes=["fault", "no benchmark"]).code == 0
    assert 'checks = ["UNA-2.bench"]' in (gated.folder / "guards.toml").read_text()


def test_a_narrowed_run_answers_for_its_own_checks_and_needs_no_absent_program(gated):
    run = fork(gated, GATE, "-k", "UNA-2", changes=["fault", "no generator", "no program"])
    result = run.checks()["UNA-2.bench"]
    assert (run.code, result["status"], result["absent_program"]) == (0, "unsupported", "toy-bench")
    assert "The program toy-bench was absent from this build" in run.output


@pytest.mark.parametrize(("when", "code"), [("start", 4), ("routing", 3)])
def test_a_set_up_error_is_never_waived_and_writes_no_baseline(project, when, code):
    text = f"format = 1\n{ENTRY.format('*')}"
    project.write("old.toml", text)
    file = project.write("guards.toml", text)
    flags = ("--vllm-guards-only=offsets", "--vllm-guards-baseline=old.toml", WRITE)
    run = project.guards("unruly:WillNotStart", *flags, options={"when": when})
    assert (run.code, file.read_text()) == (code, text)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([GATE], "guards.toml: No such file"),
        ([WRITE, "-k", "OFF-1"], "from a whole run"),
        (["--vllm-guards-write-baseline=report.json"], "would overwrite the baseline"),
        (["--vllm-guards-write-baseline=notes.toml"], "not a baseline"),
    ],
)
def test_a_mistake_is_found_before_the_engine_starts(project, flags, words):
    notes = project.write("notes.toml", "mine = 1")
    run = project.guards("reference", *flags)
    assert (run.code, notes.read_text()) == (4, "mine = 1")
    assert words in run.output
    assert "starting" not in run.output
