"""A case that a target adds gets an engine that can take it."""

import pytest

from pytest_vllm_guards.contract import Case, Description, Request
from pytest_vllm_guards.runner.catalogue import catalogue


@pytest.mark.parametrize(("form", "switched_on"), [("plain", False), ("embeddings", True)])
def test_embeddings_are_on_for_a_case_that_sends_them(form, switched_on):
    case = Case(
        guard="lengths", name="mine", expectation="invalid", request=Request([1], form=form)
    )
    engine = Description(name="toy", version="1", capabilities=(), cases=[case])
    (check,) = (each for each in catalogue(["lengths"], engine) if each.id.endswith("added.mine"))
    assert check.config.embeddings is switched_on
