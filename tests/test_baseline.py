import re

import msgspec
import pytest
from harness import ROOT
from hypothesis import given
from hypothesis import strategies as st
from reports import check, from_windows, report

from pytest_vllm_guards.baseline.model import MAX_BYTES, Baseline, read_baseline
from pytest_vllm_guards.baseline.writing import rewritten
from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.runner.gating import Gatekeeper
from pytest_vllm_guards.runner.results import exit_code
from pytest_vllm_guards.runner.settings import Settings

OFFSETS = "--vllm-guards-only=offsets"
WRITE, GATE = "--vllm-guards-write-baseline=guards.toml", "--vllm-guards-baseline=guards.toml"
ENTRY = '[[waive]]\nreason = "r"\nstatus = "failed"\noutcome = "accepted"\nchecks = ["OFF-2.a"]\n'
STATES = ["passed", "unsupported", "accepted", "rejected", "errored", "crashed", "hung"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "guards.toml"


def write(file, *checks, **fields):
    Gatekeeper(Settings("toy", write_baseline=file)).write(report(*checks, **fields))
    return file.read_text()


def gate(file, *checks, **fields):
    gated = Gatekeeper(Settings("toy", baseline=file)).gated(report(*checks, **fields))
    return exit_code(gated, None), gated.gate.problems


def test_a_fork_writes_a_baseline_and_is_held_to_it(project):
    def planted(name, *flags):
        return project.guards("faults:planted", OFFSETS, *flags, options={"name": name})

    assert planted("clamps", WRITE).code == 0
    for workers in ("-n0", "-n2"):
        same = planted("clamps", GATE, "-x", workers)
        assert (same.code, same.verdicts, same.report["complete"]) == (0, {"offsets": "fail"}, True)
        assert all(each["waiver"] for each in same.checks(status="failed").values())
        assert not any("waiver" in each for each in same.checks(status="passed").values())

    worse = planted("exclusive_bound", GATE)
    assert worse.code == 1
    assert "a new failure: fix it, or accept it with --vllm-guards-write-baseline" in worse.output
    fixed = project.guards("reference", OFFSETS, GATE)
    assert (fixed.code, fixed.verdicts) == (1, {"offsets": "pass"})
    assert "it passes now, so its entry is stale: remove it" in fixed.output
    assert planted("exclusive_bound", GATE, "-k", "OFF-1.zero").code == 0


def test_a_lost_feature_fails_the_gate_until_it_is_accepted(project):
    assert project.guards("reference", OFFSETS, WRITE).code == 0
    lacking = {"options": {"capability": "routing"}}
    run = project.guards("unruly:Lacking", OFFSETS, GATE, **lacking)
    assert (run.code, run.verdicts) == (1, {"offsets": "pass"})
    assert "it has become unsupported" in run.output
    assert project.guards("unruly:Lacking", OFFSETS, GATE, WRITE, **lacking).code == 0
    assert '"OFF-4.*"' in (project.folder / "guards.toml").read_text()
    assert project.guards("unruly:Lacking", OFFSETS, GATE, **lacking).code == 0


@pytest.mark.parametrize(("when", "code"), [("start", 4), ("routing", 3)])
def test_a_set_up_error_is_never_waived_and_writes_no_baseline(project, when, code):
    text = f"format = 1\n{ENTRY.replace('OFF-2.a', '*')}"
    file = project.write("guards.toml", text)
    for flag in (GATE, WRITE):
        run = project.guards("unruly:WillNotStart", OFFSETS, flag, options={"when": when})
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


@pytest.mark.parametrize(
    ("was", "now", "words"),
    [
        ("accepted", "accepted", ""),
        ("crashed", "hung", ""),
        ("crashed", "errored", ""),
        ("unsupported", "unsupported", ""),
        ("accepted", "errored", "worse way"),
        ("errored", "crashed", "worse way"),
        ("rejected", "hung", "worse way"),
        ("passed", "accepted", "new failure"),
        ("unsupported", "accepted", "new failure"),
        ("passed", "unsupported", "become unsupported"),
        ("crashed", "unsupported", "become unsupported"),
        ("crashed", "passed", "stale"),
        ("unsupported", "passed", "stale"),
    ],
)
def test_a_change_of_one_check(file, was, now, words):
    write(file, check("OFF-2.a", was))
    code, problems = gate(file, check("OFF-2.a", now))
    assert (code, list(problems)) == ((1, ["OFF-2.a"]) if words else (0, []))
    assert words in problems.get("OFF-2.a", "")


def test_a_waived_check_that_did_not_run_is_not_green(file):
    write(file, check("OFF-2.a", "crashed"))
    assert gate(file, check("OFF-2.a", "not_run"), complete=False)[0] == 1


def test_a_new_failure_does_not_hide_among_waived_ones(file):
    old = [check(f"OFF-3.{name}", "accepted") for name in "ab"]
    write(file, *old)
    assert list(gate(file, *old, check("OFF-3.c", "accepted"))[1]) == ["OFF-3.c"]


@pytest.mark.parametrize("name", ["OFF-2.gone", "OFF-99.a", "nonsense", "PAD-3.*"])
def test_an_entry_that_matches_nothing_fails(file, name):
    file.write_text(f"format = 1\n{ENTRY.replace('OFF-2.a', name)}")
    code, problems = gate(file)
    assert code == 1
    assert "matches no check: remove it" in problems[name]
    assert name not in write(file)


def test_the_entries_of_guards_that_were_left_out_are_kept(file):
    text = write(file, check("OFF-2.a", "hung"), check("PAD-1.a", "crashed"))
    assert gate(file, check("OFF-2.a", "hung"), guards=["offsets"]) == (0, {})
    assert write(file, check("OFF-2.a", "hung"), guards=["offsets"]) == text


def test_writing_again_keeps_what_people_wrote(file):
    first = write(file, *(check(name, "accepted") for name in ("UNA-1.b", "UNA-1.a", "UNA-1.c")))
    assert re.findall(r"UNA-1\.\w", first) == ["UNA-1.a", "UNA-1.b", "UNA-1.c"]
    reason = "reason = '''Naïve \"upstream\",\nsee #7'''  # ours"
    edited = re.sub("reason = .*", reason, first).replace("[[waive]]", "# Until May.\n[[waive]]")
    file.write_text(edited)
    from_windows(file)
    text = write(
        file, check("UNA-1.a", "accepted"), check("UNA-1.b", "hung"), check("OFF-1.a", "crashed")
    )
    assert f"# Until May.\n[[waive]]\n{reason}" in text
    assert [(each.checks, each.reason[:5]) for each in read_baseline(file).waivers] == [
        (["OFF-1.a"], "Not y"),
        (["UNA-1.a"], "Naïve"),
        (["UNA-1.b"], "Naïve"),
    ]


def test_the_example_is_rewritten_byte_for_byte():
    example = ROOT / "examples" / "ci" / "vllm-guards.toml"
    old = read_baseline(example)
    checks = [check(name, "accepted") for name in old.patterns]
    assert rewritten(old, checks, ["unassigned"]).encode() == example.read_bytes()


def test_comments_move_and_go_with_their_entries(file):
    def entry(name, reason='"r"'):
        body = ENTRY.replace("OFF-2.a", name).replace('"r"', reason)
        return f"# About {name}.\n{body}"

    head = "# Ours.\nformat = 1\n"
    first, last = entry("OFF-2.a", '"""\n[[waive]]\n# Quoted."""'), entry("OFF-2.c")
    file.write_text(head + last + entry("OFF-2.b") + first)
    text = write(file, check("OFF-2.a", "accepted"), check("OFF-2.c", "accepted"))
    assert text == f"{head}\n{first}\n{last}"


def test_a_result_of_no_listed_requirement_gets_an_entry(file):
    names = {"id": "NEW-1.probe", "requirement": "NEW-1"}
    result = msgspec.structs.replace(check("OFF-2.a", "errored"), **names)
    file.write_text(rewritten(Baseline(), [result], ["offsets"]))
    assert read_baseline(file).patterns["NEW-1.probe"].reason == "Not yet explained. Unmet: NEW-1"


def test_another_layout_keeps_its_reasons(file):
    file.write_text(
        'waive = [{reason = "ours", status = "unsupported", checks = ["OFF-4.a"]}]\nformat = 1'
    )
    assert 'reason = "ours"' in write(file, check("OFF-4.a", "unsupported"))


NAMES = [f"{requirement}.{name}" for requirement in ("OFF-3", "OFF-4") for name in "abc"]
RUNS = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(STATES))


@given(st.lists(RUNS, min_size=1, max_size=3))
def test_a_written_baseline_gates_its_own_run_green_and_is_stable(tmp_path_factory, runs):
    file = tmp_path_factory.mktemp("baseline") / "guards.toml"
    for run in runs:
        checks = [check(*each) for each in run.items()]
        text = write(file, *checks)
        assert gate(file, *checks) == (0, {})
        assert write(file, *checks) == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        (ENTRY, "no format number"),
        ('format = "1"', "format is '1': write a whole number such as 1, with no quotes"),
        ("format = 1.0", "format is 1.0: write a whole number such as 1"),
        ("format = 1\n# Naïve", "line 2 is not UTF-8; save the file as UTF-8"),
        ("format = 2\nnew = 1", "format 2, and this release reads up to 1"),
        (f"format = 1\n{ENTRY[:-4]}", "cut short"),
        (f"format = 1\n{ENTRY.partition('checks')[0]}", "missing required field `checks`"),
        (f"format = 1\n{ENTRY}{ENTRY}", "listed twice"),
        ("format = 1\n" + ENTRY.replace('"r"', '" "'), "has no reason"),
        ("format = 1\n" + ENTRY.replace("failed", "error"), "never waived"),
        ("format = 1\n" + ENTRY.replace("outcome", "outcom"), "unknown field `outcom`"),
        ("format = 1\nx = " + "[" * 50_000, "not valid TOML"),
        ("#" * (MAX_BYTES + 1), "larger than the limit of 1 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_baseline_gets_one_line(file, text, words):
    file.write_text(text, encoding="cp1252")
    with pytest.raises(GuardsError, match=words) as caught:
        read_baseline(file)
    assert str(caught.value).startswith(str(file))
    assert "\n" not in str(caught.value)
