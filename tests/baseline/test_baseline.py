import re

import msgspec
import pytest
from harness import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from reports import check, from_windows, report

from pytest_vllm_guards.baseline.model import MAX_BYTES, Baseline, read_baseline
from pytest_vllm_guards.baseline.writing import rewritten
from pytest_vllm_guards.contract.requirements import PROFILES
from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.runner.gating import Gatekeeper
from pytest_vllm_guards.runner.results import exit_code
from pytest_vllm_guards.runner.settings import Settings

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


def served(name, state="passed", **details):
    return msgspec.structs.replace(check(name, state, **details), outcome="accepted")


def refused(name, state="passed", **details):
    return msgspec.structs.replace(check(name, state, **details), outcome="rejected")


def absent(name):
    return check(name, "unsupported", absent_program="bench")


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
    checks += [*map(served, old.served), *map(check, old.passed)]
    assert rewritten(old, checks, PROFILES["core"]).encode() == example.read_bytes()


def test_comments_move_and_go_with_their_entries(file):
    def entry(name, reason='"r"'):
        body = ENTRY.replace("OFF-2.a", name).replace('"r"', reason)
        return f"# About {name}.\n{body}"

    head = "# Ours.\nformat = 1\n"
    first, last = entry("OFF-2.a", '"""\n[[waive]]\n# Quoted."""'), entry("OFF-2.c")
    file.write_text(head + last + entry("OFF-2.b") + first)
    text = write(file, check("OFF-2.a", "accepted"), check("OFF-2.c", "accepted"))
    assert text.startswith(f"{head}\n{first}\n{last}\n# The checks whose")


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
RESULTS = [
    *(lambda name, state=state: check(name, state) for state in STATES),
    *(served, refused, absent),
    lambda name: served(name, "unsupported"),
    lambda name: refused(name, "unsupported"),
    lambda name: check(name, "rejected", expected="accepted"),
]
RUNS = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(RESULTS))


@settings(max_examples=30)
@given(st.lists(RUNS, min_size=1, max_size=3))
def test_a_written_baseline_gates_its_own_run_green_and_is_stable(tmp_path_factory, runs):
    file = tmp_path_factory.mktemp("baseline") / "guards.toml"
    for run in runs:
        checks = [result(name) for name, result in run.items()]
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
        ('format = 1\n[served]\n"OFF-1" = "zero"', "Expected `array`, got `str`"),
        ('format = 1\nrequire_programs = "bench"', "Expected `array`, got `str`"),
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


def test_a_requirement_that_is_wholly_unsupported_gets_one_pattern(file):
    lacking = [check(f"OFF-4.{name}", "unsupported") for name in "ab"]
    assert 'checks = ["OFF-4.*"]' in write(file, *lacking)
    assert gate(file, *lacking, check("OFF-4.c", "unsupported")) == (0, {})


def test_an_absent_program_leaves_its_entries_alone(file):
    text = write(file, check("UNA-2.a", "accepted"), served("UNA-2.b"), check("UNA-2.c"))
    without = [absent(f"UNA-2.{name}") for name in "abc"]
    assert gate(file, *without) == (0, {})
    assert write(file, *without) == text


def test_an_absent_program_is_not_waived_for_the_day_that_it_is_back(file):
    assert "UNA-2" not in write(file, absent("UNA-2.a"), absent("UNA-2.b"))
    assert gate(file, absent("UNA-2.a")) == gate(file, served("UNA-2.a")) == (0, {})
    for state in ("accepted", "unsupported"):
        assert gate(file, check("UNA-2.a", state))[0] == 1


def test_a_baseline_can_require_a_program(file):
    file.write_text('format = 1\nrequire_programs = ["bench"]\n')
    assert 'require_programs = ["bench"]' in write(file, served("UNA-2.a"))
    assert "bench is absent" in gate(file, absent("UNA-2.a"))[1]["UNA-2.a"]


@pytest.mark.parametrize(
    ("was", "now", "words"),
    [
        (served("OFF-3.a"), refused("OFF-3.a"), "now refused"),
        (served("OFF-3.a", "unsupported"), refused("OFF-3.a"), "now refused"),
        (served("OFF-3.a", "unsupported"), refused("OFF-3.a", "unsupported"), "now refused"),
        (
            check("OFF-3.a", "accepted"),
            check("OFF-3.a", "rejected", expected="accepted"),
            "now refused",
        ),
        (check("OFF-3.a", "accepted"), check("OFF-3.a", "rejected", expected="its name"), ""),
        (refused("OFF-3.a"), served("OFF-3.a"), ""),
        (served("OFF-3.a", search=True), refused("OFF-3.a", search=True), ""),
        (served("OFF-3.a"), served("OFF-3.b"), "is gone"),
        (refused("OFF-3.a"), served("OFF-3.b"), "is gone"),
        (served("OFF-3.a", search=True), served("OFF-3.b"), "is gone"),
    ],
)
def test_a_change_of_what_is_served(file, was, now, words):
    write(file, was)
    code, problems = gate(file, now)
    assert (code, list(problems)) == ((1, ["OFF-3.a"]) if words else (0, []))
    assert words in problems.get("OFF-3.a", "")


def test_a_searchs_outcome_does_not_change_the_file(file):
    name = "OFF-3.search"
    assert write(file, served(name, search=True)) == write(file, refused(name, search=True))


def test_a_baseline_with_no_record_gates_its_shortfalls_alone(file):
    file.write_text(f"format = 1\n{ENTRY}")
    now = check("OFF-2.a", "rejected", expected="accepted")
    assert gate(file, now, refused("OFF-3.a"), served("OFF-3.b")) == (0, {})


def test_the_record_of_guards_that_were_left_out_is_kept(file):
    text = write(file, served("OFF-3.a"), served("PAD-1.a"), refused("PAD-1.b"))
    assert gate(file, served("OFF-3.a"), guards=["offsets"]) == (0, {})
    assert write(file, served("OFF-3.a"), guards=["offsets"]) == text


def test_the_record_has_a_row_for_each_field_and_holds_any_id(file):
    odd = ["OFF-3", "OFF-3.", "OFF-3.a.0.5", 'OFF-3.a."\\#\n', "OFF-3.é*"]
    many = [f"OFF-4.n.value-{number}" for number in range(30)]
    text = write(file, *map(served, [*odd, *many, "OFF-4.top_k.b", "OFF-4.top_k.a"]))
    assert '\n"OFF-4.top_k" = ["a", "b"]\n' in text
    assert max(map(len, text.splitlines())) <= 100
    assert {*odd, *many} < set(read_baseline(file).served)
    assert write(file, *map(served, sorted(read_baseline(file).served, reverse=True))) == text


def test_comments_in_and_after_the_record_are_kept(file):
    record = """\
# Ours.
[served] # All of it.
# About a.
"OFF-3.a" = ["1", "2"]  # Two.
"OFF-3.b" = [
    "1",  # The first.
    "2",
]
# The end.

"""
    file.write_text(f"format = 1\n{ENTRY}{record}# Added.\n{ENTRY.replace('2.a', '2.b')}")
    names = ["OFF-3.a.1", "OFF-3.b.1", "OFF-3.b.3"]
    checks = [*map(served, names), check("OFF-2.a", "accepted"), check("OFF-2.b", "accepted")]
    text = write(file, *checks)
    assert record.replace(', "2"]', "]").replace('"2"', '"3"') in text
    assert "# Added.\n[[waive]]" in text
    assert write(file, *checks) == text


def test_a_record_that_is_written_inline_is_read_and_replaced(file):
    file.write_text('format = 1\nserved = {"PAD-1" = ["a"]}\npassed."PAD-2" = ["a"]\n')
    write(file, guards=["offsets"])
    baseline = read_baseline(file)
    assert ("PAD-1.a" in baseline.served, "PAD-2.a" in baseline.passed) == (True, True)


def test_a_baseline_too_large_to_read_is_not_written(file, monkeypatch):
    text = write(file)
    monkeypatch.setattr("pytest_vllm_guards.runner.gating.MAX_BYTES", len(text))
    with pytest.raises(GuardsError, match="would be larger than the limit"):
        write(file, served("OFF-3.a"))
    assert file.read_text() == text
