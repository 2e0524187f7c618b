from hypothesis import given
from hypothesis import strategies as st

from pytest_vllm_guards.checks.shrinking import shortest


@given(st.sets(st.integers(0, 39), min_size=1, max_size=3))
def test_a_list_is_cut_to_just_the_items_that_it_needs(needed):
    assert shortest(list(range(40)), lambda some: needed <= {*some}, trials=200) == sorted(needed)


@given(st.integers(0, 3999))
def test_one_culprit_takes_at_most_two_trials_for_each_halving(culprit):
    assert shortest(list(range(4000)), lambda some: culprit in some, trials=24) == [culprit]


def test_a_list_is_never_cut_to_nothing():
    assert shortest([1, 2, 3], lambda some: True) == [3]


def test_what_is_left_when_the_trials_run_out_still_fails():
    found = shortest(list(range(100)), lambda some: {3, 50, 97} <= {*some}, trials=5)
    assert {3, 50, 97} < {*found} < {*range(100)}


def test_another_kind_of_value_brings_its_own_ways():
    assert shortest(1000, lambda n: n > 12, [lambda n: [n // 2], lambda n: [n - 1]]) == 13
