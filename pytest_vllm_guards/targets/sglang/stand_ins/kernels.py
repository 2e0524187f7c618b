"""The few CPU kernels of `sgl_kernel` that SGLang cannot do without. Its wheel has only CUDA's.

Those of speculation are for drafts that are a chain, which is all that the kit's drafter makes.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy
import torch

from . import absent

Tensor = Any


def install() -> None:
    functions = [
        reconstruct_indices_from_tree_mask,
        verify_tree_greedy_cpu,
        assign_extend_cache_locs_cpu,
        assign_req_to_token_pool_cpu,
        fill_accept_out_cache_loc_cpu,
        copy_all_layer_kv_cache_cpu,
    ]
    absent.supply("sgl_kernel", {each.__name__: each for each in functions})
    name = "sgl_kernel::murmur_hash32_cpu"
    torch.library.define(name, "(Tensor seeds, Tensor positions, Tensor columns) -> Tensor")
    torch.library.impl(name, "cpu", _noise)


def _noise(seeds: Tensor, positions: Tensor, columns: Tensor) -> Tensor:
    """For each row, numbers of 32 bits that follow from its seed and its position alone."""
    keys = zip(seeds.tolist(), positions.tolist(), strict=True)
    rows = [numpy.random.default_rng(key).integers(2**32, size=len(columns)) for key in keys]
    return torch.from_numpy(numpy.stack(rows))


def reconstruct_indices_from_tree_mask(
    mask: Tensor,
    lengths: Tensor,
    positions: Tensor,
    index: Tensor,
    child: Tensor,
    sibling: Tensor,
    size: int,
    width: int,
) -> None:
    ancestors = mask.view(size, width, width)
    positions.view(size, width)[:] = lengths[:, None] + ancestors.sum(-1) - 1
    index[:] = torch.arange(size * width).view(size, width)
    child[:], sibling[:] = -1, -1
    child[:, :-1] = torch.where(ancestors.diagonal(-1, 1, 2), torch.arange(1, width), -1)


def verify_tree_greedy_cpu(
    *,
    predicts: Tensor,
    accept_index: Tensor,
    accept_token_num: Tensor,
    candidates: Tensor,
    retrive_index: Tensor,
    retrive_next_token: Tensor,
    target_predict: Tensor,
    **_: Tensor,
) -> None:
    right = (candidates[:, 1:] == target_predict[:, :-1]) & (retrive_next_token[:, :-1] >= 0)
    accept_token_num[:] = right.cumprod(1).sum(1)
    for row, count in enumerate(accept_token_num.tolist()):
        kept = accept_index[row, : count + 1] = retrive_index[row, : count + 1]
        predicts[kept] = target_predict[row, : count + 1].to(predicts.dtype)


def assign_extend_cache_locs_cpu(
    rows: Tensor, table: Tensor, starts: Tensor, ends: Tensor, out: Tensor, _: int
) -> None:
    slots = torch.cat([table[place] for place in _places(rows, starts, ends)])
    out[: len(slots)] = slots


def assign_req_to_token_pool_cpu(
    rows: Tensor, table: Tensor, starts: Tensor, ends: Tensor, slots: Tensor, _: int
) -> None:
    for place in _places(rows, starts, ends):
        count = len(table[place])
        table[place], slots = slots[:count], slots[count:]


def fill_accept_out_cache_loc_cpu(accept_index: Tensor, slots: Tensor, out: Tensor) -> None:
    kept = slots[accept_index[accept_index >= 0]]
    out[: len(kept)] = kept


def copy_all_layer_kv_cache_cpu(buffers: Tensor, sizes: Tensor, to: Tensor, source: Tensor) -> None:
    moves = [each for each in zip(to.tolist(), source.tolist(), strict=True) if each[0] != each[1]]
    for address, size in zip(buffers.tolist(), sizes.tolist(), strict=True):
        for new, old in moves:
            ctypes.memmove(address + new * size, address + old * size, size)


def _places(rows: Tensor, starts: Tensor, ends: Tensor) -> list[tuple[int, slice]]:
    spans = map(slice, starts.tolist(), ends.tolist())
    return list(zip(rows.tolist(), spans, strict=False))
