"""The requirements of the guards `layouts` and `transfers`."""

from __future__ import annotations

from functools import partial

from .requirement import Requirement

_SAME = "Arithmetic: a cache saves work, and changes no output"
_ENDS = "The engine accepted the request, and started with this cache"
_layouts = partial(Requirement, guard="layouts", source=_SAME)
_transfers = partial(Requirement, guard="transfers", source=_SAME)

ALL: tuple[Requirement, ...] = (
    _layouts("LAY-1", main=True).worded(
        "A layer with a sliding window or local chunks keeps each token that it can still see, "
        "through hits, evictions and preemptions."
    ),
    _layouts("LAY-2", main=True).worded(
        "A recurrent layer goes on from the state after the request's own last token, through "
        "chunks, drafts, hits and preemptions."
    ),
    _layouts("LAY-3").worded(
        "A checkpoint in the middle of a step, or a hit that ends inside a block, has the state "
        "and the tokens of exactly that position."
    ),
    _layouts("LAY-4", main=True).worded(
        "Each image reaches the model as its own embeddings, and the encoder's cache keeps to its "
        "size."
    ),
    _layouts("LAY-5", main=True).worded(
        "A drafter with a cache of its own has a slot for each guess, and reads only what it wrote "
        "for the same tokens."
    ),
    _layouts("LAY-6", main=True).worded(
        "With several steps in a pipeline, each request still gets its own tokens, and its blocks "
        "until its last step is done."
    ),
    _layouts("LAY-7", source=_ENDS).worded(
        "In a cache that is barely large enough for its layout, every request ends."
    ),
    _layouts("LAY-8").worded("All this holds under random schedules."),
    _transfers("TRA-1", main=True).worded(
        "What is offloaded and loaded again gives the same reply, however long that takes."
    ),
    _transfers("TRA-2", main=True).worded(
        "A block is not written again until the store that reads it has ended."
    ),
    _transfers("TRA-3", main=True, source=f"{_SAME}. vLLM: `kv_load_failure_policy`").worded(
        "What failed to be stored or loaded is never read. Its request is computed anew, or ends "
        "with an error where the engine is set to do that."
    ),
    _transfers("TRA-4", main=True).worded(
        "A request that is aborted in mid-transfer keeps its blocks until that has ended, and then "
        "gives all back."
    ),
    _transfers("TRA-5", source=f"{_SAME}. vLLM: `reset_prefix_cache`").worded(
        "A reset harms no request and no transfer, and nothing that it dropped is loaded again."
    ),
    _transfers("TRA-6", main=True).worded(
        "A prompt that one engine computes and another loads gives the same reply, and neither "
        "engine keeps its blocks."
    ),
    _transfers("TRA-7", main=True).worded(
        "So does a prompt that comes back through the connector that the user has named."
    ),
    _transfers("TRA-8").worded("All this holds under random schedules."),
)
