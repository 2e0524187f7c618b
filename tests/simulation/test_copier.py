"""A copy takes its time, and its target is of no use until it has ended well."""

import array

import pytest

from pytest_vllm_guards.contract.copying import Copier
from pytest_vllm_guards.contract.oracle import END, IN_TRANSFER, LETTERS, Impossible, OracleModel
from pytest_vllm_guards.contract.stepping import Setup


class Bench:
    def __init__(self, **setup):
        self.model = OracleModel(dict.fromkeys(LETTERS + END, 0))
        self.copier = Copier(Setup(**setup), self.model)

    def start(self, kind="load", job="job"):
        source, target = (memoryview(array.array("q", each)) for each in ([1, 2], [8, 9]))
        self.copier.start(kind, job, [(source, target)], "A")
        return source, target

    def ended_by_step(self, steps):
        found = []
        for step in range(steps + 1):
            found += [(step, *each) for each in self.copier.take_ended()]
            self.copier.tick()
        return found

    @property
    def states(self):
        return [each.state for each in self.model.events]


def test_a_target_holds_nothing_of_use_until_the_end():
    bench = Bench(lag=4)
    _, target = bench.start()
    assert (bench.ended_by_step(1), target.tolist()) == ([], [IN_TRANSFER] * 2)
    assert not bench.copier.is_idle
    assert [each[1:] for each in bench.ended_by_step(2)] == [("job", True)]
    assert (target.tolist(), bench.states) == ([1, 2], ["load", "finished load"])
    assert bench.copier.is_idle


@pytest.mark.parametrize("lag", [0, 1, 8])
def test_copies_end_in_order_after_half_the_lag_to_all_of_it(lag):
    bench = Bench(lag=lag)
    for job in range(20):
        bench.start(job=job)
    steps, jobs, _ = zip(*bench.ended_by_step(lag), strict=True)
    assert jobs == tuple(range(20))
    assert min(steps) >= lag / 2


def test_to_wait_ends_a_copy_and_those_of_its_kind_before_it():
    bench = Bench(lag=8)
    for kind, job in [("store", 1), ("load", 2), ("store", 3), ("store", 4)]:
        bench.start(kind, job)
    bench.copier.wait([3])
    assert bench.copier.take_ended() == [(1, True), (3, True)]
    assert "awaited store" in bench.states


def test_a_slot_whose_source_changes_meanwhile_arrives_spoilt():
    bench = Bench()
    source, target = bench.start("store")
    source[1] = 5
    assert (bench.copier.take_ended(), target.tolist()) == ([("job", True)], [1, IN_TRANSFER])


def test_to_write_a_target_meanwhile_is_impossible_work():
    bench = Bench()
    bench.start()[1][0] = 5
    with pytest.raises(Impossible, match="a load for A is written"):
        bench.copier.take_ended()


@pytest.mark.parametrize("kind", ["load", "store", "sync load"])
@pytest.mark.parametrize("failing", ["loads", "stores"])
def test_only_the_named_kind_fails_and_brings_nothing(kind, failing):
    bench, fails = Bench(failing=failing), failing == f"{kind}s"
    _, target = bench.start(kind)
    assert bench.copier.take_ended() == [("job", not fails)]
    assert target.tolist() == ([IN_TRANSFER] * 2 if fails else [1, 2])
    assert (f"failed {kind}" in bench.states) == fails


@pytest.mark.parametrize(("kind", "outcomes"), [("load", {True, False}), ("sync load", {True})])
def test_some_fail_but_no_sync_load(kind, outcomes):
    bench = Bench(failing="some")
    for job in range(12):
        bench.start(kind, job)
    assert {is_done for _, is_done in bench.copier.take_ended()} == outcomes
