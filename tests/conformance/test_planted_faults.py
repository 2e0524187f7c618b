import api_faults  # noqa: F401
import pytest
from faults import FAULTS
from harness import results

from pytest_vllm_guards.contract.requirements import REQUIREMENTS


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_caught(name):
    found = results("api_faults:planted", FAULTS[name][0], options={"name": name})
    assert any(result.status == "failed" for result in found)


def test_every_requirement_catches_a_fault():
    assert {caught_by.partition(".")[0] for caught_by, *_ in FAULTS.values()} == set(REQUIREMENTS)


@pytest.mark.parametrize(
    ("name", "innocent"),
    [
        ("checks_with_assert", "OFF-2"),
        ("checks_only_with_routing", "OFF-2"),
        ("clamps", "OFF-1"),
        ("filters_the_padding_out", "PAD-1"),
        ("strips_only_when_sync", "PAD-1.strict.sync"),
    ],
)
def test_a_fault_fails_no_requirement_that_it_meets(name, innocent):
    found = results("faults:planted", innocent, options={"name": name})
    assert {result.status for result in found} == {"passed"}


def test_a_check_that_reached_nothing_does_not_pass():
    found = results("faults:planted", "PAD-1", options={"name": "drops_every_draft"})
    assert {result.status for result in found} == {"unsupported"}


def test_a_search_shrinks_what_it_finds():
    (result,) = results("faults:planted", "OFF-2.search", options={"name": "clamps"})
    assert result.sent == (
        "prompt=[1]  max_tokens=1  temperature=0.0  routed_experts_prompt_start=2"
    )
