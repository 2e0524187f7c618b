"""Regression tests for a fork of vLLM. Copy this file into its test suite as it stands.

They need no GPU, weights or network. Where vLLM is not installed, those that need it skip.
"""

from __future__ import annotations

import importlib
from types import SimpleNamespace
from typing import Any

import pytest
from hypothesis import given, settings

from pytest_vllm_guards.contract import Config, Request
from pytest_vllm_guards.doubles import (
    MockMatcher,
    assert_draft_trimmed,
    assert_no_padding_seen,
    assert_offset_checked,
)
from pytest_vllm_guards.doubles.strategies import illegal_offsets, legal_offsets, padded_drafts
from pytest_vllm_guards.doubles.weightless import WeightlessEngine

VOCAB_SIZE = 128
seeded = settings(derandomize=True, database=None, deadline=None, report_multiple_bugs=False)


@seeded
@given(case=legal_offsets())
def test_offset_inside_the_prompt_reaches_the_core(
    guards_vllm: Any, guards_input_processor: Any, case: tuple[int, int]
) -> None:
    assert_offset_checked(guards_input_processor, *case, params=guards_vllm.SamplingParams)


@seeded
@given(case=illegal_offsets())
def test_offset_outside_the_prompt_is_rejected(
    guards_vllm: Any, guards_input_processor: Any, case: tuple[int, int]
) -> None:
    assert_offset_checked(guards_input_processor, *case, params=guards_vllm.SamplingParams)


def test_the_offset_assertion_catches_a_wrong_fix(guards_bad_processor_class: Any) -> None:
    def check_both_sides_of_the_bound() -> None:
        for offset in (3, 4):
            assert_offset_checked(guards_bad_processor_class(), 3, offset)

    with pytest.raises(AssertionError, match="routed_experts_prompt_start"):
        check_both_sides_of_the_bound()


@seeded
@given(draft=padded_drafts(VOCAB_SIZE))
def test_guidance_backend_trims_a_padded_draft(guards_vllm: Any, draft: list[int]) -> None:
    backend = importlib.import_module("vllm.v1.structured_output.backend_guidance")
    grammar = backend.GuidanceGrammar(
        ll_matcher=MockMatcher(VOCAB_SIZE),
        ll_tokenizer=SimpleNamespace(eos_token=VOCAB_SIZE),
        vocab_size=VOCAB_SIZE,
    )
    assert_draft_trimmed(grammar.validate_tokens, draft)


def test_engine_serves_an_offset_at_the_end_of_the_prompt(guards_engine: WeightlessEngine) -> None:
    request = Request([1, 2, 3], {"max_tokens": 2, "routed_experts_prompt_start": 3})
    result = guards_engine.generate(request, Config(routing=True))
    assert result.outcome == "accepted", result.message


def test_scheduler_keeps_padding_from_the_grammar(guards_engine: WeightlessEngine) -> None:
    config = Config(draft_length=4, grammar_backend="xgrammar", async_scheduling=False)
    ids = {text: token for token, text in guards_engine.describe(config).characters.items()}
    request = Request(
        [1, 2, 3],
        {"max_tokens": 4, "temperature": 0, "regex": "[a-z]+"},
        logits={ids["t"]: 100.0},
        drafts=[[ids["a"], ids["b"], -1, -1]],
    )
    result = guards_engine.generate(request, config)
    assert result.outcome == "accepted", result.message
    drafted = [call for call in result.grammar_calls if ids["a"] in call.token_ids]
    assert drafted, "no draft reached the grammar"
    assert_no_padding_seen(result.grammar_calls)
