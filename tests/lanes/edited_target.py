"""vLLM with the source of some functions edited, which may be others at each start."""

import __future__

import ast
import inspect
import json
import pkgutil
import textwrap
from pathlib import Path

from pytest_vllm_guards.targets.vllm import VllmTarget

SCHEDULER = "vllm.v1.core.sched.scheduler:Scheduler"
HASHES = "vllm.v1.core.kv_cache_utils"
POOL = "vllm.v1.core.block_pool:BlockPool"

# By the check that must catch it: the function, and what is replaced in it with what.
EDITS = {
    "CAN-1.stepped.waiting.abort": (
        f"{SCHEDULER}.finish_requests",
        "self.waiting.remove_requests(waiting_requests_to_remove)",
        "pass",
    ),
    "CAN-2.stepped.preempted.abort": (
        f"{SCHEDULER}.finish_requests",
        "request is None or request.is_finished()",
        "request is None or request.is_finished() or request.status == RequestStatus.PREEMPTED",
    ),
    "CAN-3.stepped.prefilling.abort": (
        f"{SCHEDULER}._free_blocks",
        "self._free_request_blocks(request)",
        "request.num_output_tokens and self._free_request_blocks(request)",
    ),
    "CAN-4.stepped.in-use.both": (
        "vllm.v1.engine.input_processor:InputProcessor.assign_request_id",
        "-{random_uuid():.8}",
        "",
    ),
    "CAN-5.search": (
        "vllm.v1.engine.output_processor:OutputProcessor.abort_requests",
        "request_ids_to_abort.extend(child_reqs)",
        "request_ids_to_abort.extend(child_reqs[:1])",
    ),
    "BAT-1.stepped.rising": (
        f"{SCHEDULER}.update_from_output",
        "req_index = req_indices[req_id]",
        "req_index = min(2, req_indices[req_id])",
    ),
    "BAT-2.live.logit_bias.last": (
        "vllm.v1.worker.gpu.sample.logit_bias:LogitBiasState.add_request",
        "self.num_logit_bias.np[req_idx] = 0",
        "use_logit_bias = True",
    ),
    "BAT-3.stepped.switching": (f"{HASHES}:_gen_lora_extra_hash_keys", "not lora_request", "True"),
    "BAT-4.search": (
        f"{SCHEDULER}.update_from_output",
        "req_index, num_logprob_positions)",
        "0, num_logprob_positions)",
    ),
    "CAC-1.stepped.other-first-half": (
        f"{HASHES}:hash_block_tokens",
        "if not parent_block_hash",
        "if True",
    ),
    "CAC-2.stepped.salts": (
        f"{HASHES}:generate_block_hash_extra_keys",
        "('cache_salt', request.cache_salt)",
        "('cache_salt', '')",
    ),
    "CAC-3.stepped.eviction.whole": (
        f"{POOL}._maybe_evict_cached_block",
        "evicted_hashes = self._remove_cached_block_hashes(block)",
        "evicted_hashes = block.reset_hash()",
    ),
    "CAC-4.stepped.equals.by-priority": (
        f"{SCHEDULER}.schedule",
        "key=lambda r: (r.priority, r.arrival_time)",
        "key=lambda r: r.num_computed_tokens",
    ),
    "CAC-5.search": (f"{POOL}.touch", "block.ref_cnt += 1", "block.ref_cnt = 1"),
}
_EDITED = {}
"""The source of each function's code that has been made here."""


class Edited(VllmTarget):
    def __init__(self, *, named_in):
        super().__init__()
        self._named_in = Path(named_in)

    def start(self, config):
        import guarded_vllm

        guarded_vllm.install()  # So that no fault of stock vLLM is taken for the planted one.
        if name := self._named_in.read_text():
            edit(*EDITS[name])
        return super().start(config)


def edit(name, old, new):
    """`old` is as `ast.unparse` spells it. With none, `new` is added to the class of that name.

    It returns the function, and the code that it had.
    """
    if not old:
        return _add(pkgutil.resolve_name(name), new)
    function = inspect.unwrap(pkgutil.resolve_name(name))
    function = getattr(function, "__func__", getattr(function, "fn", function))
    before = function.__code__
    source = _EDITED.get(before) or _source_of(function)
    assert source.count(old) == 1, (name, old)
    source = source.replace(old, new)
    outer = f"def outer({', '.join(before.co_freevars)}):\n{textwrap.indent(source, ' ')}"
    compiled = compile(outer, before.co_filename, "exec", __future__.annotations.compiler_flag)
    function.__code__ = code = _function_in(_function_in(compiled))
    _EDITED[code] = source
    if code.co_name != before.co_name:
        home = pkgutil.resolve_name(name.rpartition(".")[0])
        setattr(home, code.co_name, vars(home)[before.co_name])
        delattr(home, before.co_name)
    return function, before


def _add(kind, source):
    added = {}
    exec(source, vars(inspect.getmodule(kind)), added)
    for name, value in added.items():
        setattr(kind, name, value)


def _source_of(function):
    (tree,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    tree.decorator_list, tree.body = [], tree.body[bool(ast.get_docstring(tree)) :]
    return ast.unparse(tree)


def _function_in(code):
    return next(each for each in code.co_consts if inspect.iscode(each))


class Forked(VllmTarget):
    """With the edits that a file has as JSON, and all faults of its release."""

    def __init__(self, *, edits_in):
        super().__init__()
        self._edits_in = Path(edits_in)

    def start(self, config):
        for each in json.loads(self._edits_in.read_text()):
            edit(*each)
        return super().start(config)
