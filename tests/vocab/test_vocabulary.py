"""The Vocabulary type, and the strategies, assertions and spy around it."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.vocab import (
    Vocabulary,
    assert_assigned,
    assert_unassigned,
    assigned_ids,
    unassigned_ids,
)

SPARSE = Vocabulary([0, 1, 2, 5], [7], rows=10)
IDS = st.integers(0, 40)


@settings(max_examples=50)
@given(st.sets(IDS, min_size=1), st.sets(IDS), st.integers(1, 50))
def test_it_agrees_with_plain_sets(ordinary, special, rows):
    vocabulary, assigned = Vocabulary(ordinary, special, rows=rows), ordinary | special
    assert vocabulary.size == max(rows, max(assigned) + 1)
    holes = sorted(set(range(vocabulary.size)) - assigned)
    assert vocabulary.unassigned.tolist() == holes
    assert [n for a, b in vocabulary.unassigned_ranges for n in range(a, b + 1)] == holes
    assert vocabulary.special.tolist() == sorted(special)
    expected = [each in assigned for each in range(-60, 60)]
    assert vocabulary.is_assigned(range(-60, 60)).tolist() == expected
    assert [each in vocabulary for each in range(-60, 60)] == expected
    mask = [0 if each in assigned else -np.inf for each in range(60)]
    assert vocabulary.logits_mask().tolist() == mask[:rows]
    assert vocabulary.logits_mask(60).tolist() == mask


def test_membership_keeps_the_shape_and_takes_any_integer():
    assert SPARSE.is_assigned([[0, 3], [2**127, -1]]).tolist() == [[True, False], [False, False]]
    assert SPARSE.is_assigned([2**63, -1, 5]).tolist() == [False, False, True]
    assert SPARSE.is_assigned(5)
    assert SPARSE.is_assigned([]).shape == (0,)


def test_samples_are_seeded_and_even():
    drawn = SPARSE.sample((100, 500), seed=1)
    assert np.array_equal(drawn, SPARSE.sample((100, 500), seed=np.random.default_rng(1)))
    ids, counts = np.unique(drawn, return_counts=True)
    assert ids.tolist() == [0, 1, 2, 5, 7]
    assert counts == pytest.approx(10_000, rel=0.05)


@pytest.mark.parametrize("each", [SPARSE, pickle.loads(pickle.dumps(SPARSE))])
def test_it_is_an_immutable_value(each):
    assert {each} == {SPARSE}
    assert each != Vocabulary([0, 1, 2, 5, 7], rows=10)
    with pytest.raises(AttributeError):
        each.size = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        each.assigned.setflags(write=True)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Vocabulary([]), "no tokens"),
        (lambda: Vocabulary([-1]), "negative"),
        (lambda: Vocabulary(range(2**40)), "too large"),
        (lambda: Vocabulary([1], rows=2**40), "rows must be"),
        (lambda: SPARSE.is_assigned([1.5]), "must be an integer"),
        (lambda: SPARSE.is_assigned([[1], [1, 2]]), "rectangular"),
        (lambda: SPARSE.sample(-1), "cannot sample"),
        (lambda: unassigned_ids(Vocabulary([0])), "no unassigned ID"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(GuardsError, match=cause):
        call()


@settings(max_examples=30)
@given(assigned_ids(SPARSE), unassigned_ids(SPARSE))
def test_strategies_keep_to_their_side(assigned, unassigned):
    assert assigned in {0, 1, 2, 5, 7}
    assert unassigned in {3, 4, 6, 8, 9}
    assert_assigned(SPARSE, assigned)
    assert_unassigned(SPARSE, [unassigned])


def test_a_search_finds_the_one_id_before_a_hole(guards_vocabulary):
    ids = assigned_ids(guards_vocabulary("o200k_base"))
    assert find(ids, lambda each: each == 199997, settings=settings(max_examples=100)) == 199997


def test_assertions_say_which_ids_and_where():
    with pytest.raises(AssertionError, match=r"2 of 3 .*: 3 at \[1\], -1 at \[2\] \(outside 0-9"):
        assert_assigned(SPARSE, [0, 3, -1])
    with pytest.raises(AssertionError, match=r"2 of 3 .*: 7 at \[0, 1\], 10 at \[0, 2\]"):
        assert_unassigned(SPARSE, [[3, 7, 10]])


def test_the_spy_counts_only_what_walks_the_vocabulary(guards_tokenizer, guards_tokenizer_spy):
    real = guards_tokenizer("small")
    spy = guards_tokenizer_spy(real)
    assert isinstance(spy.tokenizer, type(real))
    ready = spy.tokenizer.compile() if hasattr(real, "compile") else spy.tokenizer
    spy.reset()
    assert ready.id_to_token(0) == "!"
    assert ready.get_vocab_size(with_added_tokens=False) == 299
    spy.assert_no_vocabulary_sized_calls()
    assert len(ready.get_vocab()) == ready.get_vocab_size() == 299
    assert spy.calls == {"id_to_token": 1, "get_vocab_size": 2, "get_vocab": 1}
    with pytest.raises(AssertionError, match="get_vocab x1, get_vocab_size x1"):
        spy.assert_no_vocabulary_sized_calls()


def test_the_spy_follows_copies_and_wrappers(guards_encoding, guards_tokenizer_spy):
    class Wrapper:
        _tokenizer = guards_encoding("small")

        def __len__(self):
            return self._tokenizer.n_vocab

        def __call__(self, text):
            return self._tokenizer.encode(text)

    spy = guards_tokenizer_spy(Wrapper())
    assert spy.tokenizer("!") == [0]
    assert len(copy.copy(spy.tokenizer)) == len(copy.deepcopy(spy.tokenizer)) == 304
    spy.tokenizer._tokenizer.token_byte_values()
    assert spy.vocabulary_sized == {"__len__": 2, "token_byte_values": 1}
