"""Run by the engine's Python: vLLM's kernels in Triton's interpreter, against the stand-ins."""

import itertools
from types import SimpleNamespace

from pytest_vllm_guards.targets.vllm import VllmTarget

if __name__ == "__main__":
    VllmTarget().prepare()

import torch
from vllm.v1.worker import mamba_utils, utils

from pytest_vllm_guards.contract.stepping import Schedule, Setup
from pytest_vllm_guards.targets.vllm.workers.caches import recurrent


def worker_for(**fields):
    schedule = Schedule((), Setup(core_only=True, **fields))
    return VllmTarget().stepper(schedule)._worker


def moves(mover):
    places = [recurrent.Place(*each) for each in itertools.product((-1, 0, 1), (1, 3))]
    before = [mover.before_a_step(it, 3, stop) for it in places for stop in (4, 5, 9)]
    ends = itertools.product(places[2::2], (0, 1, 2, 4), (4, 5, 7, 8))
    return before + [mover.after_a_step(*each) for each in ends]


def the_state_moves_are_those_of_the_interpreter():
    def copy(state, row, source, target, accepted, *more):
        if not more[10].handle.data.item():  # Each tile of the kernel copies a part.
            recurrent._copy(0, 0, *(it.handle.data.item() for it in (source, target, accepted)))

    plain, recurrent._use_plain_kernels = recurrent._use_plain_kernels, lambda: None
    mamba_utils._copy_mamba_state_block, mamba_utils._TEMPORAL_TILES = copy, 1
    config = worker_for(state=True, draft_length=3).config
    interpreted = moves(recurrent.Mover(config))
    recurrent._use_plain_kernels = plain
    assert moves(recurrent.Mover(config)) == interpreted
    assert sum(bool(each) for _, each in interpreted) > 10


def zeroing_covers_the_same_bytes(**fields):
    worker = worker_for(**fields)
    memory, cache, blocks = worker.memory, worker.cache, [2, 5]
    groups = [
        SimpleNamespace(
            kv_cache_spec=spec,
            kv_cache_group_id=number,
            layer_names=[name],
            kernel_block_stride=None,
        )
        for number, group in enumerate(cache.kv_cache_groups)
        for name, spec in group.kv_cache_specs.items()
    ]
    layers = {name: SimpleNamespace(kv_cache=each) for name, each in memory.tensors.items()}
    sizes = [each.block_size for each in cache.kv_cache_groups]
    real = utils.KVBlockZeroer(torch.device("cpu"), groups, sizes, layers, cache.num_blocks)
    left = []
    for zeroer in (real, memory):
        memory._buffer.fill_(1)
        zeroer.zero_block_ids(blocks)
        left.append(memory._buffer.tolist())
    assert left[0] == left[1]
    assert 0 in left[0]


the_state_moves_are_those_of_the_interpreter()
zeroing_covers_the_same_bytes(state=True)
zeroing_covers_the_same_bytes(window=4, unequal_blocks=True)
zeroing_covers_the_same_bytes(
    state=True, draft_length=1, drafter_cache=True, switch="packed-blocks"
)
print("they agree")
