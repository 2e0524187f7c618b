"""The guard `text`: its right answers, its tokenizers, and how it crosses features."""

import functools
import itertools

import pytest
import text_faults  # noqa: F401
from faults import planted
from in_process import judgements
from pytest_vllm_guards.conformance.cases.crossing import in_pairs
from pytest_vllm_guards.conformance.cases.decoding import Decoder, Token, endings

from pytest_vllm_guards.checks.causes import Cause
from pytest_vllm_guards.contract import Config
from pytest_vllm_guards.targets.reference import ReferenceTarget

WORDS = "ONE TWO THREE FOUR"


@functools.cache
def decoder(kind="byte_fallback"):
    return Decoder(ReferenceTarget().start(Config(task="chat", tokenizer=kind)))


@pytest.mark.parametrize(
    ("params", "right"),
    [
        ({}, {(WORDS, 5)}),
        ({"max_tokens": 2}, {("ONE TWO", 2)}),
        ({"stop": ["WO TH"]}, {("ONE T", 3)}),
        ({"stop": ["EE", "TH"]}, {("ONE TWO ", 3)}),
        ({"stop": ["HRE", "TH"]}, {("ONE TWO ", 3), ("ONE TWO T", 3)}),
        ({"stop": ["TWO THREE", "W"]}, {("ONE T", 2)}),
        ({"stop": "HR", "include_stop_str_in_output": True}, {("ONE TWO THR", 3)}),
        ({"stop": ["T"], "min_tokens": 2}, {("ONE ", 2), ("ONE TWO ", 3)}),
    ],
)
def test_where_an_output_ends(params, right):
    found = endings(decoder(), decoder().tokens(WORDS), {"max_tokens": 16, **params})
    assert {(each.text, each.length) for each in found} == right


def test_the_tokenizers_are_awkward():
    fallback, level = decoder(), decoder("byte_level")
    two = fallback.tokens(" TWO")
    assert (len(two), fallback.decode(two), fallback.added_text(two)) == (1, "TWO", " TWO")
    assert [len(each) for each in fallback.characters(fallback.tokens("é日🙂"))] == [1, 3, 4]
    assert [len(each) for each in level.characters(level.tokens(" 日本"))] == [3]
    for each in (fallback, level):
        assert each.added_text(each.tokens(Token.SPECIAL, Token.ADDED)) == "<note>"


def test_each_two_features_meet_in_all_four_ways():
    sets = [[], *in_pairs("abcdefghij")]
    for one, other in itertools.combinations("abcdefghij", 2):
        assert len({(one in each, other in each) for each in sets}) == 4


def test_a_failure_names_only_the_features_that_it_takes():
    faulty = functools.partial(planted, "echoes_only_in_a_whole_reply")
    ((_, failure),) = judgements(faulty, "TXT-1.byte_fallback.completions.words")
    assert Cause.of(failure).suspects == {"echo", "stream"}


def test_the_reference_engine_passes_all_that_it_serves():
    """A refused case takes no other of its route with it."""
    found = dict(judgements(ReferenceTarget, ("TXT-6", "TXT-7.byte_level.completions")))
    unproven = {name for name, each in found.items() if each.status != "passed"}
    assert {each.rpartition(".")[2] for each in unproven} == {"prompt-alone"}
