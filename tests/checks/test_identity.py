"""A finding's ID rests on its fault: not on a line, a path, a value or a version of Python."""

import textwrap
import traceback

import pytest

from pytest_vllm_guards.checks.causes import Cause, id_of, place_of
from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.scenario import Answer
from pytest_vllm_guards.contract import Description, Request
from pytest_vllm_guards.contract.stepping import Ask, Move, Schedule, Setup
from pytest_vllm_guards.isolation import tracebacks

ENGINE = """
def admit(n):
    if n in (1, 11):
        raise ValueError(
            f"too small: {n}"
        )
    if n == 2:
        raise ValueError(
            f"too large: {n}"
        )
    message = "bad"
    if n == 3:
        raise ValueError(message)
    if n == 4:
        raise ValueError(message)
    table = {5: 0}
    table[n]
    table = {}
    table[n]
"""


def id_in(output):
    raised = tracebacks.raised(output) or tracebacks.logged(output)
    answer = Answer(
        Request(()), "errored", Description(name="toy", version="1", capabilities=()), raised=raised
    )
    return id_of(place_of(answer).cause)


def id_from(file, source, argument):
    file.write_text(source)
    names = {}
    exec(compile(source, file, "exec"), names)
    with pytest.raises((ValueError, KeyError)) as caught:
        names["admit"](argument)
    return id_in("".join(traceback.format_exception(caught.value)))


def test_each_statement_of_one_function_is_a_fault(tmp_path):
    ids = [id_from(tmp_path / "core.py", ENGINE, n) for n in range(1, 7)]
    assert len(set(ids)) == 6
    assert id_from(tmp_path / "core.py", ENGINE, 11) == ids[0]


@pytest.mark.parametrize("argument", range(1, 7))
def test_an_id_stays_when_its_code_moves_and_is_formatted(tmp_path, argument):
    moved = "if True:\n    # A comment.\n" + textwrap.indent(ENGINE, "    ")
    moved = moved.replace(
        '(\n                f"too small: {n}"\n            )', "(f'too small: {n}')"
    )
    assert id_from(tmp_path / "a.py", ENGINE, argument) == id_from(
        tmp_path / "b.py", moved, argument
    )


def test_an_id_stays_when_a_like_fault_before_it_is_mended(tmp_path):
    mended = ENGINE.replace("raise ValueError(message)", "return", 1)
    assert id_from(tmp_path / "a.py", ENGINE, 4) == id_from(tmp_path / "b.py", mended, 4)


def printed(*lines):
    return "\n".join(["Traceback (most recent call last):", *lines, ""])


def test_versions_of_python_give_one_id_with_no_file_to_read():
    old = printed(
        '  File "/gone/a.py", line 5, in admit',
        "    rows = [t[n] for n in ids]",
        '  File "/gone/a.py", line 5, in <listcomp>',
        "    rows = [t[n] for n in ids]",
        "engine.errors.Missing: 7",
    )
    new = printed(
        '  File "/other/b.py", line 9, in admit',
        "    rows = [t[n] for n in ids]",
        "            ~^^^",
        "fork.Missing: 8",
    )
    assert id_in(old) == id_in(new)


def test_a_file_that_is_not_the_engines_is_not_read(tmp_path):
    (tmp_path / "a.py").write_text("def admit():\n    another()\n")

    def at(folder, message):
        frame = f'  File "{folder}/a.py", line 2, in admit'
        return id_in(printed(frame, "    raise ValueError(", f"ValueError: {message}"))

    assert (
        at(tmp_path, "too small: 1") == at("/gone", "too small: 2") != at("/gone", "too large: 2")
    )


def test_a_logged_error_goes_by_its_wording():
    def logged(line, message):
        return id_in(f"(Core pid=1) ERROR 12-26 09:05:47 [scheduler.py:{line}] {message}")

    rejected = "Unexpected: grammar rejected tokens {} for request {}. Terminating request."
    one = logged(26, rejected.format([0], "cmpl-1"))
    assert one == logged(90, rejected.format([64, 65], "7-abcdef"))
    assert one != logged(26, "Failed to advance FSM for request cmpl-1 for tokens 0")


def test_a_schedule_goes_by_its_features_and_not_by_how_it_came_under_pressure():
    def kinds(setup, **features):
        schedule = Schedule((Move("send", Ask("A", "ab", **features)),), setup)
        answer = Answer(schedule, "accepted", Description(name="", version="", capabilities=()))
        return Cause.of(Judgement("failed", answer=answer, sent=[schedule])).key[0]

    assert kinds(Setup(chunk=4, priorities=True)) == kinds(Setup(cache_tokens=64)) == "schedule"
    assert kinds(Setup(), adapter=1) == "schedule+adapter"
