"""The doubles, strategies and assertions, with no engine."""

import copy
import importlib.util
import itertools
import random
import shutil
import subprocess
import sys
from types import SimpleNamespace

import hypothesis
import numpy as np
import pytest
from harness import ROOT
from hypothesis import given
from hypothesis import strategies as st

from pytest_vllm_guards import doubles
from pytest_vllm_guards.contract import GrammarCall
from pytest_vllm_guards.doubles.strategies import illegal_offsets, legal_offsets, padded_drafts

PATTERN, END = [[0, 31], [32]], 39
quick = hypothesis.settings(max_examples=30)


def allowed(words):
    return np.flatnonzero(np.unpackbits(np.frombuffer(words, np.uint8), bitorder="little")).tolist()


def next_tokens(grammar):
    mask = np.full((2, 3), -1, np.int32)
    grammar.fill_bitmask(mask, 1)
    assert (mask[0] == -1).all()
    return allowed(mask[1].tobytes())


def first_failure(strategy, check):
    """The message of the first example that `check` refuses, within a default run's examples."""
    messages = []

    def fails(example):
        try:
            check(example)
        except AssertionError as error:
            messages.append(str(error))
            return True
        return False

    once = hypothesis.settings(phases=[hypothesis.Phase.generate], derandomize=False)
    hypothesis.find(strategy, fails, settings=once, random=random.Random(0))
    return messages[0]


def test_a_grammar_follows_its_pattern(guards_grammar_class):
    grammar = guards_grammar_class(40, PATTERN, eos_token=END)
    assert grammar.validate_tokens([31, 32, 5]) == [31, 32]
    assert next_tokens(grammar) == [0, 31]
    assert not grammar.accept_tokens("id", [0, 0])
    assert next_tokens(grammar) == [32]
    assert grammar.accept_tokens("id", np.array([32, END, 7]))
    assert grammar.is_terminated()
    assert grammar.validate_tokens([END]) == []
    grammar.rollback(1)
    assert not grammar.is_terminated()
    assert next_tokens(grammar) == [END]
    with pytest.raises(ValueError, match="3 of 2"):
        grammar.rollback(3)
    grammar.reset()
    assert next_tokens(grammar) == [0, 31]
    assert grammar.calls[2] == GrammarCall("accept_tokens", [32, END, 7])


def test_without_an_end_a_grammar_goes_on():
    assert doubles.RecordingGrammar(40, PATTERN).validate_tokens([0, 32, 31, 0]) == [0, 32, 31]
    anything = doubles.RecordingGrammar(40)
    assert anything.validate_tokens([39, 0, 40]) == [39, 0]
    assert next_tokens(anything) == list(range(40))


def test_grammars_differ_on_a_negative_id():
    assert doubles.RecordingGrammar(9).validate_tokens([1, -1, 2]) == [1]
    with pytest.warns(RuntimeWarning, match="negative") as caught:
        assert not doubles.WarningGrammar(9).accept_tokens("id", [1, -1])
    assert caught[0].filename == __file__
    raising = doubles.RaisingGrammar(9)
    with pytest.raises(OverflowError):
        raising.accept_tokens("id", [1, -2])
    assert (raising.num_processed_tokens, raising.calls[0].token_ids) == (0, [1, -2])


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda make: make(0), "at least 1"),
        (lambda make: make(9, []), "empty pattern"),
        (lambda make: make(9, [[]]), "allows no token"),
        (lambda make: make(9, [[9]]), "ID 9 is outside"),
        (lambda make: make(9, eos_token=1), "there is none"),
        (lambda make: make(33).fill_bitmask(np.zeros((1, 1), np.int32), 0), "need 2 words"),
        (lambda make: make(9).fill_bitmask(np.zeros((1, 1)), 0), "not float64"),
    ],
)
def test_misuse_is_named(attempt, words):
    with pytest.raises(ValueError, match=words):
        attempt(doubles.RecordingGrammar)


def test_the_matcher_follows_its_pattern_and_stays_in_error():
    matcher = doubles.MockMatcher(40, PATTERN, eos_token=END)
    assert matcher.validate_tokens([0, 32, 1]) == 2
    assert matcher.try_consume_tokens([0, 0]) == 1
    mask = np.full(2, -1, np.int32)
    matcher.unsafe_compute_mask_ptr(mask.ctypes.data, mask.nbytes)
    assert allowed(mask.tobytes()) == allowed(matcher.compute_bitmask()) == [32]
    twin = matcher.deep_copy()
    assert twin.consume_token(32)
    assert (twin.is_stopped(), matcher.is_stopped()) == (True, False)
    assert twin.rollback(2)
    assert allowed(twin.compute_bitmask()) == [0, 31]
    with pytest.raises(OverflowError):
        matcher.consume_tokens([32, -1])
    assert not matcher.consume_token(5)
    assert not matcher.reset()
    assert "ID 5" in matcher.get_error()
    assert allowed(matcher.compute_bitmask()) == [END]


def test_the_spy_records_ids_and_changes_nothing():
    real = doubles.RaisingGrammar(40, PATTERN)
    spy = doubles.GrammarSpy(real)
    assert isinstance(spy, doubles.RaisingGrammar)
    assert spy.accept_tokens("id", tokens=np.array([0, 32]))
    spy.rollback(1)
    assert next_tokens(spy) == [32]
    with pytest.raises(OverflowError):
        spy.validate_tokens((32, -1))
    assert spy.calls is not real.calls
    assert spy.calls == real.calls
    assert copy.deepcopy(spy).num_processed_tokens == 1
    spy.num_processed_tokens = 0
    assert real.num_processed_tokens == 0
    lone = doubles.GrammarSpy(doubles.MockMatcher(9))
    lone.consume_token(3)
    assert lone.calls == [GrammarCall("consume_token", [3])]


@quick
@given(legal_offsets(), illegal_offsets())
def test_only_legal_offsets_reach_the_faithful_core(legal, illegal):
    processor = doubles.FaithfulInputProcessor()
    doubles.assert_offset_checked(processor, *legal)
    doubles.assert_offset_checked(processor, *illegal)
    (request,) = processor.reached_core
    offset = request.sampling_params.routed_experts_prompt_start
    assert (len(request.prompt_token_ids), offset) == legal


def test_a_processor_measures_embeddings_and_leaves_the_callers_params():
    params = SimpleNamespace(routed_experts_prompt_start=9)
    processor = doubles.ClampingInputProcessor()
    request = processor.process_inputs("id", {"prompt_embeds": np.zeros((4, 2))}, params)
    assert request.sampling_params.routed_experts_prompt_start == 4
    assert params.routed_experts_prompt_start == 9
    with pytest.raises(TypeError, match="no tokenizer"):
        processor.process_inputs("id", "text", params)
    with pytest.raises(doubles.ValidationError, match="empty"):
        processor.process_inputs("id", [], params)


def raising(error):
    def process_inputs(*_):
        raise error

    return SimpleNamespace(process_inputs=process_inputs)


class Zeroing(doubles.FaithfulInputProcessor):
    def _admitted(self, offset, length):
        return 0


@pytest.mark.parametrize(
    ("processor", "cases", "words"),
    [
        (doubles.UncheckedInputProcessor(), illegal_offsets, "must be rejected"),
        (doubles.ClampingInputProcessor(), illegal_offsets, "must be rejected"),
        (doubles.ExclusiveInputProcessor(), legal_offsets, "is legal"),
        (Zeroing(), legal_offsets, "must be left alone"),
        (raising(AssertionError("routed_experts_prompt_start")), illegal_offsets, "client error"),
        (raising(ValueError("bad request")), illegal_offsets, "does not name it"),
    ],
)
def test_each_bad_processor_is_caught(processor, cases, words):
    assert words in first_failure(cases(), lambda c: doubles.assert_offset_checked(processor, *c))


def before(stop):
    return lambda draft: list(itertools.takewhile(lambda token: not stop(token), draft))


def without_trailing_padding(draft):
    while draft and draft[-1] < 0:
        draft.pop()
    return draft


@quick
@given(padded_drafts(50, 4) | padded_drafts(st.just(7), 4, padding=-2))
def test_cutting_at_the_first_negative_id_passes(draft):
    assert len(draft) <= 4
    assert min(draft) < 0
    grammar = doubles.RaisingGrammar(50)
    grammar.accept_tokens("id", [1])
    cut = before(lambda token: token < 0)
    doubles.assert_draft_trimmed(lambda each: grammar.validate_tokens(cut(each)), draft)
    doubles.assert_no_padding_seen(grammar.calls)


@pytest.mark.parametrize(
    "trim",
    [
        doubles.RaisingGrammar(50).validate_tokens,
        list,
        without_trailing_padding,
        before(lambda token: token <= 0),
        lambda draft: [token for token in draft if token >= 0],
        lambda draft: [],
    ],
    ids=["raises", "untouched", "trailing", "zero-too", "filtered", "dropped"],
)
def test_each_wrong_trim_is_caught(trim):
    assert "draft" in first_failure(
        padded_drafts(50), lambda draft: doubles.assert_draft_trimmed(trim, draft)
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_padding_is_seen_whatever_the_grammar_made_of_it(guards_grammar_class):
    grammar = guards_grammar_class(9)
    with pytest.raises(AssertionError, match="no token reached"):
        doubles.assert_no_padding_seen(grammar.calls)
    try:
        grammar.validate_tokens([1, -1])
    except OverflowError:
        assert guards_grammar_class is doubles.RaisingGrammar
    with pytest.raises(AssertionError, match=r"validate_tokens\(\[1, -1\]\)"):
        doubles.assert_no_padding_seen(grammar.calls)


@pytest.mark.parametrize(
    "make", [legal_offsets, illegal_offsets, padded_drafts, lambda n: padded_drafts(9, padding=n)]
)
def test_strategies_refuse_an_impossible_argument(make):
    with pytest.raises(hypothesis.errors.InvalidArgument, match="not 0"):
        make(0)


def test_imports_are_light():
    code = """if True:
        import sys, pytest_vllm_guards.fixtures.doubles
        assert "numpy" not in sys.modules
        import pytest_vllm_guards.doubles
        print(sorted({"hypothesis", "msgspec", "torch", "vllm", "tokenizers"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.skipif(importlib.util.find_spec("vllm") is not None, reason="vLLM is installed")
def test_without_vllm_the_example_skips_unless_an_interpreter_was_named(project):
    shutil.copy(ROOT / "examples" / "test_fork_guards.py", project.folder)
    run = project.pytest("-rs")
    assert "3 passed, 5 skipped" in run.output
    assert "has no vllm: install it, or pass --vllm-guards-python" in run.output
    run = project.pytest(f"-o=vllm_guards_python={sys.executable}", "-k=engine_serves", "--tb=line")
    assert run.code == 1
    assert "has no vllm. Make an environment" in run.output
