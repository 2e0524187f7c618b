import msgspec
import pytest
from reports import check, report

from pytest_vllm_guards.report.difference import difference
from pytest_vllm_guards.report.model import Finding

NAME = "OFF-3.a"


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
            WRONG,
            result("failed", "rejected", expected="accepted"),
            "broke",
            "failed (accepted) -> failed (rejected)",
        ),
        (WRONG, REFUSED, "fixed", "failed (accepted) -> passed"),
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


@pytest.mark.parametrize("fields", [{"guards": ["padding"]}, {"checks": [], "complete": False}])
def test_a_guard_that_did_not_run_broke_nothing(fields):
    text = "\n".join(difference(report(SERVED), report(**fields)))
    assert ("broke" in text, "no longer checked" in text) == (False, True)


def test_an_absent_program_is_named():
    lines = difference(report(SERVED), report(ABSENT))
    assert "The program bench was absent from the new build." in lines


def test_findings_come_first_and_are_known_by_their_checks():
    def broken(name):
        finding = Finding(id=name, severity="lax", confirmed=True, summary="x", checks=[NAME])
        return report(WRONG, findings=[finding])

    def text(old, new):
        return "\n".join(difference(old, new))

    assert "new findings (1):\n  lax  x  [a]\n\nbroke" in text(report(REFUSED), broken("a"))
    assert "mended findings (1):" in text(broken("a"), report(REFUSED))
    assert "findings no longer seen (1):" in text(broken("a"), report())
    assert "findings in both runs: 1" in text(broken("a"), broken("moved"))
    assert "new findings" not in text(report(WRONG), broken("a"))  # An old report has none.
