"""What a stand-in does not know earns the engine neither a failure nor a pass."""

import dataclasses
import functools
from types import SimpleNamespace

import numpy as np
import pytest
from drifting import FIELD
from harness import results

from pytest_vllm_guards.checks.scenario import Frame, Raised
from pytest_vllm_guards.isolation import misfits, unread
from pytest_vllm_guards.report.model import CheckResult
from pytest_vllm_guards.report.verdicts import verdict
from pytest_vllm_guards.runner import reruns
from pytest_vllm_guards.targets.vllm.compat.parameters import annotations_of
from pytest_vllm_guards.targets.weightless import messages


@dataclasses.dataclass
class Step:
    required: int = dataclasses.field(default_factory=int)
    offset: int = 0
    rewind: int | None = None
    sample: bool = True
    rows: object = None

    @functools.cached_property
    def derived(self):
        return 1


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ({}, []),
        ({"offset": 3}, ["offset"]),
        ({"required": 3}, ["required"]),
        ({"rewind": 0}, ["rewind"]),
        ({"rows": [None, [], {}]}, []),
        ({"rows": [None, [0]]}, ["rows"]),
        ({"rows": np.zeros(3)}, ["rows"]),
    ],
)
def test_which_values_say_something(values, found):
    step = Step(**values)
    assert step.derived
    assert messages.unknown("Step", step, {"Step.sample"}) == found


def test_a_field_that_no_class_declares_is_seen():
    step = Step(sample=False)
    step._patched_in = {"a": 1}
    assert sorted(messages.unknown("Step", step, ())) == ["_patched_in", "sample"]


@pytest.fixture
def notes(monkeypatch):
    notes = unread.Notes()
    monkeypatch.setenv(unread.VARIABLE, notes.path)
    monkeypatch.setenv("GUARDS_HARMLESS_FIELDS", "")
    yield notes
    notes.close()


def test_what_an_idle_step_brought_weighs_on_the_next_work(notes):
    reader = messages.Reader(["Step.sample"])
    reader.receive("Step", Step(offset=1))
    assert notes.take() == ({"Step.offset"}, set())
    reader.work()
    assert notes.take().at_work == {"Step.offset"}
    reader.work()
    assert notes.take() == (set(), set())


def test_settings_weigh_on_all_work_unless_they_are_declared_harmless(notes):
    messages.declare_harmless(["Step.sample"])
    reader = messages.Reader([])
    reader.receive_settings("Step", Step(offset=1))
    for _ in range(2):
        reader.work()
        assert notes.take().at_work == {"Step.offset"}


def played(check, **options):
    (result,) = results("drifting:drifting", check, options=options, examples=3)
    return result


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("PAD-1.lenient.sync.trailing", "upstream_unstripped"),  # A broken rule.
        ("PAD-1.strict.sync.trailing", "upstream_unstripped"),  # A crash.
        ("CAC-1.stepped.other-first-half", None),  # A simulation, which would pass.
        ("BAT-4.search", None),
    ],
)
def test_a_status_that_rests_on_the_reading_names_the_field(check, fault):
    result = played(check, fault=fault)
    assert (result.status, result.misfit) == ("unsupported", True)
    assert f"--vllm-guards-option=harmless={FIELD}" in result.reason


@pytest.mark.parametrize(
    ("check", "fault", "status"),
    [
        ("OFF-2.length+1", "clamps", "failed"),
        ("OFF-2.minus-1", "raises_an_internal_error", "failed"),
        ("OFF-2.minus-1", "does_not_name_the_parameter", "failed"),
        ("OFF-1.length", "exclusive_bound", "failed"),
        ("OFF-1.length", None, "passed"),
    ],
)
def test_what_the_front_end_does_is_still_judged(check, fault, status):
    assert played(check, fault=fault).status == status


def test_a_field_of_an_idle_step_excuses_no_crash():
    result = played("PAD-1.strict.sync.trailing", fault="upstream_unstripped", at_work=False)
    assert result.status == "failed"


def test_an_engine_that_cannot_serve_through_the_stand_in_gets_one_line(project):
    run = project.guards("drifting:drifting", options={"lost": True})
    assert run.code == 4
    assert FIELD in run.report["run"]["error"]
    assert "\n" not in run.report["run"]["error"]


def result(name, status, **more):
    return CheckResult(
        id=name, guard="padding", requirement=name[:5], status=status, outcome=None, **more
    )


def test_a_guard_does_not_pass_beside_a_check_that_the_kit_does_not_fit():
    passed = [result("PAD-1.a", "passed"), result("PAD-1.b", "unsupported")]
    assert verdict(passed).verdict == "pass"
    assert verdict([*passed, result("PAD-1.c", "unsupported", misfit=True)]).verdict == "unproven"


def test_a_repeat_does_not_call_a_fault_gone_where_the_kit_does_not_fit():
    def repeated(**more):
        checks = [result("PAD-1.a", "passed"), result("PAD-1.b", "unsupported", **more)]
        return reruns.outcome(SimpleNamespace(checks=checks, incidents=[]), None)

    assert repeated() == reruns.GONE
    assert repeated(misfit=True) == reruns.CANNOT_TELL


def test_only_a_feature_that_the_engine_never_had_is_not_offered(project):
    project.write(
        "mine.py",
        """
        import dataclasses
        from pytest_vllm_guards.contract import Capability
        from pytest_vllm_guards.targets.reference import ReferenceTarget

        class Hidden(ReferenceTarget):
            never_had = ()

            def start(self, config):
                engine = super().start(config)
                left = set(engine.capabilities) - {Capability.OFFSETS}
                return dataclasses.replace(
                    engine, capabilities=left, never_had=self.never_had, notices=["It is old."]
                )

        class Old(Hidden):
            never_had = (Capability.OFFSETS,)
        """,
    )
    hidden, old = (
        project.guards(f"mine:{each}", "--vllm-guards-only=offsets") for each in ("Hidden", "Old")
    )
    assert (hidden.code, hidden.verdicts) == (1, {"offsets": "unproven"})
    assert (old.code, old.verdicts) == (0, {"offsets": "not_offered"})
    assert old.output.count("It is old.") == 1


KIT = "/x/kit/pytest_vllm_guards/targets/vllm/compat/routing.py"
ENGINE = "/x/lib/python3.11/site-packages/vllm/v1/core.py"
STANDARD = "/x/lib/python3.11/importlib/__init__.py"


@pytest.mark.parametrize(
    ("name", "text", "paths", "fits"),
    [
        ("TypeError", "Can't instantiate abstract class Connector", [ENGINE, KIT], False),
        ("TypeError", "f() got an unexpected keyword argument 'a'", [KIT], False),
        ("ModuleNotFoundError", "No module named 'vllm.a'", [KIT, STANDARD, "<frozen a>"], False),
        ("TypeError", "'float' object cannot be interpreted as an integer", [KIT], True),
        ("AttributeError", "'int' object has no attribute 'get'", [KIT, ENGINE], True),
    ],
)
def test_only_a_part_that_the_kit_looked_for_is_a_misfit(name, text, paths, fits):
    misfit = misfits.of_exception(Raised(name, text, tuple(Frame(it, 1, "f") for it in paths)))
    assert (misfit is None) == fits
    assert fits or f"{text} (in the kit's vllm/compat/routing.py)" in str(misfit)


def test_parameters_are_found_on_every_python():
    class Base:
        seed: int | None = None

    class Parameters(Base):
        stop: list[str]
        later: "Unknown"  # noqa: F821

    found = annotations_of(Parameters)
    assert found == {"seed": "int | None", "stop": "list[str]", "later": "Unknown"}
