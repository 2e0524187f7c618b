"""`diff`: what became of each finding and each check, between a base and its fork."""

import msgspec
import pytest
from reports import STORED, check, command, report, saved

from pytest_vllm_guards.checks.causes import id_of
from pytest_vllm_guards.contract.requirements import PROFILES
from pytest_vllm_guards.report.difference import COLUMNS, LINES, Difference
from pytest_vllm_guards.report.fates import fates
from pytest_vllm_guards.report.model import Finding, Kit, Run, TargetInfo
from pytest_vllm_guards.report.pairing import Side

NAME = "OFF-3.a"


def difference(base, fork):
    return Difference(base, fork).lines()


def result(status, outcome, **details):
    return msgspec.structs.replace(check(NAME, status, **details), outcome=outcome)


SERVED, REFUSED = result("passed", "accepted"), result("passed", "rejected")
UNSEEN, WRONG = result("unsupported", "accepted"), result("failed", "accepted")
ABSENT = result("unsupported", None, absent_program="bench")


@pytest.mark.parametrize(
    ("old", "new", "heading", "change"),
    [
        (SERVED, REFUSED, "broke", "passed (accepted) -> passed (rejected)"),
        (UNSEEN, REFUSED, "broke", "unsupported (accepted) -> passed (rejected)"),
        (SERVED, None, "broke", "passed -> absent"),
        (REFUSED, None, "broke", "passed -> absent"),
        (SERVED, result("unsupported", None), "broke", "passed -> unsupported"),
        (
            SERVED,
            result("unsupported", None, misfit=True),
            "no longer checked",
            "passed -> unsupported",
        ),
        (REFUSED, SERVED, "changed", "passed (rejected) -> passed (accepted)"),
        (SERVED, result("not_run", None), "no longer checked", "passed -> not_run"),
        (SERVED, ABSENT, "no longer checked", "passed -> unsupported"),
        (None, SERVED, "newly checked", "absent -> passed"),
    ],
)
def test_a_change_stands_under_its_heading(old, new, heading, change):
    lines = list(difference(*(report(*filter(None, [each])) for each in (old, new))))
    assert lines[-2:] == [f"{heading} (1):", f"  {NAME}  {change}"]


def test_what_a_search_happened_to_send_is_no_change():
    old, new = (report(result("passed", each, search=True)) for each in ("accepted", "rejected"))
    assert list(difference(old, new))[-1] == "No check changed."


@pytest.mark.parametrize("fields", [{"kit": Kit(version="2", catalogue="b")}, {"checks": []}])
def test_a_check_that_the_kit_did_not_offer_is_no_loss(fields):
    text = "\n".join(difference(report(SERVED), report(**fields)))
    assert ("broke" in text, "no longer checked" in text) == (False, True)


def test_an_absent_program_is_named():
    lines = difference(report(SERVED), report(ABSENT))
    assert "Absent from the fork's build: bench." in lines


SEARCH, OTHER = "OFF-2.search", "OFF-3.b"


def fault(statement, *checks, function="update", exception="ValueError", line=1):
    cause = [function, exception, statement]
    where = f"{exception} in {function}, core.py:{line}"
    return Finding(
        id=id_of(cause),
        severity="internal_error",
        confirmed=True,
        summary=statement,
        checks=list(checks),
        where=where,
        cause=cause,
    )


def run(*findings, states=None, **fields):
    """The checks of the findings get an internal error, and the others pass."""
    got = {
        name: "errored: " + each.where.replace(", core.py:", " (core.py, line ") + ")"
        for each in findings
        for name in each.checks
    }
    states = (
        dict.fromkeys([NAME, OTHER, SEARCH], "passed")
        | dict.fromkeys(got, "errored")
        | (states or {})
    )
    checks = (
        check(name, state, got=got.get(name, ""), search=name == SEARCH)
        for name, state in states.items()
        if state
    )
    return report(*checks, findings=list(findings), **fields)


def as_of(kit, new):
    """As 332ff0d wrote it, with no findings, or 4721eb1, with a line's number in each ID."""
    older = [msgspec.structs.replace(it, id=it.where, cause=[]) for it in new.findings]
    findings = {"332ff0d": [], "4721eb1": older, "today": new.findings}[kit]
    return msgspec.structs.replace(new, findings=findings)


def kinds(base, fork):
    return sorted(each.kind for each in fates(Side(base, fork), Side(fork, base)))


KITS = ["332ff0d", "4721eb1", "today"]
A = fault("a()", NAME)


@pytest.mark.parametrize("forks_kit", KITS)
@pytest.mark.parametrize("bases_kit", KITS)
@pytest.mark.parametrize(
    ("base", "fork", "expected"),
    [
        (run(A), run(fault("a()", NAME, line=9)), ["inherited"]),
        (run(A), run(fault("a(reworded)", NAME)), ["inherited"]),
        (run(), run(A), ["new"]),
        (run(A), run(), ["mended"]),
        (run(A), run(fault("b()", OTHER)), ["mended", "new"]),
        (run(A), run(fault("b()", NAME, function="add")), ["mended", "new"]),
        (run(fault("a()", SEARCH)), run(fault("b()", SEARCH, function="add")), ["mended", "new"]),
        (run(fault("a()", SEARCH)), run(fault("a()", SEARCH, line=9)), ["inherited"]),
        (run(fault("a()", SEARCH)), run(run=Run(seed=1)), ["no longer checked"]),
        *(
            (run(A), run(states={NAME: it}), ["no longer checked"])
            for it in ("unsupported", "not_run", "error", None)
        ),
        *(
            (run(states={NAME: it}), run(A), ["not checked in the base"])
            for it in ("unsupported", "not_run", "error", None)
        ),
        (
            run(A),
            run(fault("b()", NAME, function="add"), states={NAME: "crashed"}),
            ["new", "no longer checked"],
        ),
        (
            run(fault("f(vllm_config)", SEARCH, exception="VLLMError")),
            run(
                fault("f(aphrodite_config)", SEARCH, exception="AphroditeError"),
                target=TargetInfo(name="vllm", version="1", engine="aphrodite"),
            ),
            ["inherited"],
        ),
    ],
)
def test_the_fate_of_a_finding(base, fork, expected, bases_kit, forks_kit):
    assert kinds(as_of(bases_kit, base), as_of(forks_kit, fork)) == expected


def test_a_new_fault_in_the_function_of_an_inherited_one_is_new():
    for name in (SEARCH, NAME):
        old, new = fault("a()", name), fault("b()", name)
        assert kinds(run(old), run(old, new)) == ["inherited", "new"]


def test_a_finding_is_mended_only_if_all_of_its_checks_ran():
    base, fork = run(fault("a()", NAME, OTHER)), run(states={OTHER: "unsupported"})
    assert "(1 of 2 checks: unsupported)" in "\n".join(difference(base, fork))
    assert kinds(base, fork) == ["no longer checked"]
    assert kinds(fork, base) == ["new"]


def test_two_faults_that_break_one_rule_differ_in_their_checks():
    def breaking(*checks):
        return run(msgspec.structs.replace(fault("rule", *checks), where=""))

    assert kinds(breaking(NAME, SEARCH), breaking(OTHER, SEARCH)) == ["mended", "new"]
    assert kinds(breaking(NAME), breaking(NAME, OTHER)) == ["inherited"]
    assert "broke (1):" in difference(breaking(NAME), breaking(NAME, OTHER))


def test_a_rule_that_a_newer_kit_has_renamed_is_no_new_fault():
    def breaking(rule, **fields):
        cause = ["seed", "accepted", rule]
        return run(msgspec.structs.replace(A, where="", cause=cause), **fields)

    base, fork = breaking("old"), breaking("new")
    for each in (base, fork):
        next(it for it in each.checks if it.id == NAME).got = ""
    assert kinds(base, fork) == ["mended", "new"]
    fork.kit = Kit(version="2", catalogue="b")
    assert kinds(base, fork) == ["inherited"]


@pytest.mark.parametrize(
    ("state", "heading"),
    [("passed", "broke"), ("not_run", "newly checked"), ("unsupported", "newly checked")],
)
def test_a_check_of_an_inherited_fault_broke_only_if_it_had_passed(state, heading):
    lines = list(difference(run(A, states={OTHER: state}), run(fault("a()", NAME, OTHER))))
    assert lines[-2] == f"{heading} (1):"


def test_only_the_findings_that_came_and_went_are_named():
    kept, new = fault("kept()", OTHER), fault("new()", SEARCH)
    assert list(difference(run(kept, A), run(kept, new)))[3:] == [
        "Findings: 1 inherited, 1 new in the fork, 1 mended by the fork, 0 no longer checked.",
        "",
        "new in the fork (1):",
        f"  internal_error  new(): {new.where}  [{new.id}]",
        "",
        "mended by the fork (1):",
        f"  internal_error  a(): {A.where}  [{A.id}]",
    ]


def test_two_profiles_are_one_line():
    more = [check(f"LIM-3.{n}") for n in range(3000)]
    wider = report(*more, guards=PROFILES["hardened"], profile="hardened")
    assert list(difference(report(), wider))[2:] == [
        "The profiles differ: core in the base, hardened in the fork. Guards in common: 4.",
        "The engine's code is not known.",
        "Findings: 0 inherited, 0 new in the fork, 0 mended by the fork, 0 no longer checked.",
        "No check changed.",
    ]


def test_it_fits_a_screen_whatever_changed(tmp_path):
    states = ["passed", "errored", "unsupported", "not_run"]
    pairs = [(old, new) for old in states for new in states] * 100
    files = []
    for side in (0, 1):
        checks = [check(f"OFF-3.{n}", both[side]) for n, both in enumerate(pairs)]
        findings = [fault(f"{it.id} " * 50, it.id) for it in checks if it.status == "failed"]
        files.append(saved(tmp_path / f"{side}.json", *checks, findings=findings))
    done = command("diff", *files, "-o", tmp_path / "diff.md")
    lines = done.output.splitlines()
    assert (done.code, len(lines), max(map(len, lines))) == (0, LINES, COLUMNS)
    page = (tmp_path / "diff.md").read_text()
    assert len(list(filter(None, page.splitlines()))) <= LINES
    assert all(each[:-1].capitalize() in page for each in lines if each.endswith("):"))
    everything = command("diff", *files, "--all").output
    assert all(each.id in everything for each in findings)
    assert "inherited (100):" in everything


def test_the_output_must_be_markdown_and_no_input(tmp_path):
    file = saved(tmp_path / "r.md")
    assert "must end in .md" in command("diff", file, file, "-o", tmp_path / "a.pdf").output
    assert "would be lost" in command("diff", file, file, "-o", file).output


def test_a_stored_report_with_no_findings_inherits_its_own_failures():
    stored = STORED / "format-1" / "report.json"
    assert "Findings: 3 inherited, 0 new in the fork" in command("diff", stored, stored).output
