"""The reference engine with one fault planted: upstream's own, or a plausible wrong fix."""

import ctypes
import dataclasses
from unittest import mock

import numpy as np

from pytest_vllm_guards.contract import Rejected
from pytest_vllm_guards.targets.reference import ReferenceTarget
from pytest_vllm_guards.targets.reference import target as reference
from pytest_vllm_guards.targets.reference.inputs import CONTEXT_LENGTH, OFFSET
from pytest_vllm_guards.targets.reference.tokenizer import HOLES

# Each fault's name, the checks that must catch it, what they must see, and what it replaces.
FAULTS = {}
# The class of any other part has the part's own name.
CLASSES = {
    "target": "ReferenceTarget",
    "inputs": "InputProcessor",
    "cache": "PagedCache",
    "stepper": "ReferenceStepper",
}


def fault(caught_by, part, method, symptom):
    """The function replaces `method`, and gets the sound one as its first argument.

    `symptom` is how the request ends, and then the exception or the broken rule, if there is one.
    """

    def plant(function):
        FAULTS[function.__name__] = (caught_by, symptom, part, method, function)
        return function

    return plant


def planted(name):
    *_, part, method, function = FAULTS[name]
    base = getattr(reference, CLASSES.get(part, part.title()))

    def replacement(self, *args):
        return function(getattr(base, method).__get__(self), self, *args)

    broken = type(name, (base,), {method: replacement})
    return broken() if part == "target" else built_with(broken)


def built_with(part):
    """The reference engine, with this subclass in place of one of its parts."""
    swapped = mock.patch.object(reference, part.__base__.__name__, part)
    methods = {name: swapped(getattr(ReferenceTarget, name)) for name in ("start", "stepper")}
    return type(part.__name__, (ReferenceTarget,), methods)()


def refuse_unless(legal):
    if not legal:
        raise Rejected("out of range", parameter=OFFSET)


def offset_fault(caught_by, symptom):
    return fault(caught_by, "inputs", "check_offset", symptom)


@fault("OFF-1.length", "scheduler", "routing", "crashed: AssertionError")
def upstream_scheduler_assert(sound, self, job):
    assert job.request.routed_experts_prompt_start < job.request.prompt_length
    return sound(job)


@offset_fault("OFF-1.length", "rejected")
def exclusive_bound(sound, self, core, request):
    refuse_unless(0 <= core.routed_experts_prompt_start < core.prompt_length)


@fault("OFF-1.whole-blocks", "scheduler", "routing", "crashed: IndexError")
def reads_past_the_last_block(sound, self, job):
    blocks = list(range(-(-job.request.prompt_length // 16)))
    assert blocks[job.request.routed_experts_prompt_start // 16] >= 0
    return sound(job)


@offset_fault("OFF-1.routing-off", "rejected")
def refuses_any_offset_without_routing(sound, self, core, request):
    refuse_unless(self.config.routing or core.routed_experts_prompt_start == 0)
    sound(core, request)


@offset_fault("OFF-1.search", "rejected")
def refuses_when_sampling(sound, self, core, request):
    refuse_unless(core.temperature == 0 or core.routed_experts_prompt_start == 0)
    sound(core, request)


@offset_fault("OFF-2.2e127", "errored: OverflowError")
def upstream_unchecked(sound, self, core, request):
    pass


@offset_fault("OFF-2.length+1", "accepted")
def clamps(sound, self, core, request):
    offset = core.routed_experts_prompt_start
    core.routed_experts_prompt_start = max(0, min(offset, core.prompt_length))


@offset_fault("OFF-2.minus-1", "accepted")
def no_lower_bound(sound, self, core, request):
    refuse_unless(abs(core.routed_experts_prompt_start) <= core.prompt_length)


@offset_fault("OFF-2.length+1", "accepted")
def bounded_by_the_context(sound, self, core, request):
    refuse_unless(0 <= core.routed_experts_prompt_start <= CONTEXT_LENGTH)


@offset_fault("OFF-2.wraps-32", "accepted")
def wraps_at_32_bits(sound, self, core, request):
    core.routed_experts_prompt_start = ctypes.c_int32(core.routed_experts_prompt_start).value
    sound(core, request)


@offset_fault("OFF-2.wraps-64", "accepted")
def wraps_at_64_bits(sound, self, core, request):
    core.routed_experts_prompt_start = ctypes.c_int64(core.routed_experts_prompt_start).value
    sound(core, request)


@offset_fault("OFF-2.minus-1", "rejected: names_the_parameter")
def does_not_name_the_parameter(sound, self, core, request):
    if not 0 <= core.routed_experts_prompt_start <= core.prompt_length:
        raise Rejected("bad request")


@offset_fault("OFF-2.minus-1", "errored: RuntimeError")
def raises_an_internal_error(sound, self, core, request):
    if not 0 <= core.routed_experts_prompt_start <= core.prompt_length:
        raise RuntimeError(OFFSET)


@offset_fault("OFF-2.length+1", "rejected: names_the_parameter")
def rejects_in_the_core(sound, self, core, request):
    if not 0 <= core.routed_experts_prompt_start <= core.prompt_length:
        raise Rejected("out of range", parameter=OFFSET, reached_core=True)


@offset_fault("OFF-2.search", "errored: OverflowError")
def checks_only_short_prompts(sound, self, core, request):
    if core.prompt_length < 16:
        sound(core, request)


@offset_fault("OFF-2.in-the-output", "accepted")
def bound_includes_the_output(sound, self, core, request):
    rows = core.prompt_length + core.max_tokens - 1
    refuse_unless(0 <= core.routed_experts_prompt_start <= rows)


@offset_fault("OFF-3", "accepted")
def checks_only_with_routing(sound, self, core, request):
    if self.config.routing:
        sound(core, request)


@fault("OFF-4.length", "scheduler", "routing", "accepted: rows_from")
def drops_the_empty_slice(sound, self, job):
    return sound(job) or None


@fault("OFF-4.length", "scheduler", "routing", "accepted: rows_from")
def clamps_in_the_scheduler(sound, self, job):
    request = job.request
    last = request.prompt_length - 1
    request.routed_experts_prompt_start = min(request.routed_experts_prompt_start, last)
    return sound(job)


@fault("OFF-4.last-token", "scheduler", "routing", "accepted: rows_from")
def right_count_from_the_wrong_end(sound, self, job):
    return list(range(len(sound(job))))


@fault("OFF-4.zero", "scheduler", "routing", "accepted: has_every_row")
def starts_one_late(sound, self, job):
    return sound(job)[1:]


@fault("OFF-4.batch", "scheduler", "routing", "accepted: rows_from")
def one_offset_for_the_batch(sound, self, job):
    job.request.routed_experts_prompt_start = self.running[0].request.routed_experts_prompt_start
    return sound(job)


@offset_fault("OFF-5.length.embeddings", "rejected")
def length_of_the_token_ids_alone(sound, self, core, request):
    refuse_unless(0 <= core.routed_experts_prompt_start <= len(core.prompt_token_ids or ()))


@offset_fault("OFF-5.length+1.embeddings", "accepted")
def skips_embeddings(sound, self, core, request):
    if core.prompt_token_ids is not None:
        sound(core, request)


@offset_fault("OFF-5.length+1.text", "accepted")
def counts_characters(sound, self, core, request):
    refuse_unless(0 <= core.routed_experts_prompt_start <= len(request.prompt))


@offset_fault("OFF-5.length.chat", "rejected")
def length_before_the_template(sound, self, core, request):
    bare = self.render(dataclasses.replace(request, form="plain"))
    refuse_unless(core.routed_experts_prompt_start <= len(bare))
    sound(core, request)


@offset_fault("OFF-5.length+1.truncated-tokens", "accepted")
def length_before_truncation(sound, self, core, request):
    refuse_unless(0 <= core.routed_experts_prompt_start <= len(self.render(request)))


@offset_fault("OFF-6", "accepted")
def checks_with_assert(sound, self, core, request):
    try:
        assert 0 <= core.routed_experts_prompt_start <= core.prompt_length
    except AssertionError:
        refuse_unless(False)


def padding_fault(caught_by, symptom):
    return fault(caught_by, "scheduler", "unpadded", symptom)


@padding_fault("PAD-1.lenient.sync.trailing", "accepted: grammar_gets_no_padding")
def upstream_unstripped(sound, self, draft):
    return list(draft)


@padding_fault("PAD-1.lenient", "accepted: grammar_gets_no_padding")
def strips_for_one_backend(sound, self, draft):
    return sound(draft) if self.config.grammar_backend == "strict" else list(draft)


@padding_fault("PAD-1.strict.async", "crashed: OverflowError")
def strips_only_when_sync(sound, self, draft):
    return list(draft) if self.config.async_scheduling else sound(draft)


@padding_fault("PAD-1.strict.sync.middle", "accepted: grammar_gets_no_padding")
def strips_only_the_tail(sound, self, draft):
    return sound(draft) if draft and draft[-1] < 0 else list(draft)


@padding_fault("PAD-1.strict.sync.leading", "accepted: grammar_gets_no_padding")
def index_zero_is_false(sound, self, draft):
    return sound(draft) or list(draft)


@padding_fault("PAD-1.strict.sync.twice", "accepted: grammar_gets_no_padding")
def cuts_at_the_last_padding(sound, self, draft):
    return draft[: max((n for n, token in enumerate(draft) if token < 0), default=len(draft))]


@padding_fault("PAD-1.strict.sync.batch", "accepted: grammar_gets_no_padding")
def strips_only_a_lone_request(sound, self, draft):
    return sound(draft) if len(self.running) == 1 else list(draft)


@padding_fault("PAD-1.strict.sync.grammar-ends", "accepted: grammar_gets_no_padding")
def does_not_strip_at_the_end(sound, self, draft):
    grammar = self.running[0].grammar
    return list(draft) if grammar.mask()[self.tokenizer.end] else sound(draft)


@padding_fault("PAD-2.strict.sync.middle", "accepted: grammar_gets_only")
def filters_the_padding_out(sound, self, draft):
    return [token for token in draft if token >= 0]


@padding_fault("PAD-2.strict.async.trailing", "accepted: grammar_gets_only")
def replaces_padding_with_zero(sound, self, draft):
    return [max(token, 0) for token in draft]


@padding_fault("PAD-2.strict.sync.zero-before", "accepted: grammar_gets")
def takes_zero_for_padding(sound, self, draft):
    return sound([token or -1 for token in draft])


@padding_fault("PAD-2.strict.sync.trailing", "accepted: grammar_gets")
def drops_a_padded_row(sound, self, draft):
    return [] if -1 in draft else list(draft)


@padding_fault("PAD-2.strict.async.last", "accepted: grammar_gets")
def cuts_one_too_many(sound, self, draft):
    return sound(draft)[:-1] if -1 in draft else list(draft)


@padding_fault("PAD-2.strict.sync.none", "accepted: grammar_gets")
def drops_every_draft(sound, self, draft):
    return []


@padding_fault("PAD-2.strict.sync.search", "accepted: grammar_gets_only")
def forgets_short_rows(sound, self, draft):
    return sound(draft) if len(draft) == self.config.draft_length else list(draft)


@fault("PAD-3.strict.async.trailing", "scheduler", "masks", "accepted: same_as")
def no_mask_at_the_padding(sound, self, job):
    masks = sound(job)
    if -1 in job.draft:
        masks[job.draft.index(-1)] = None
    return masks


@fault("PAD-3.strict.async.trailing", "scheduler", "masks", "accepted: same_as")
def rolls_back_the_padding_too(sound, self, job):
    masks = sound(job)
    if job.grammar is not None:
        job.grammar.rollback(job.draft.count(-1))
    return masks


@fault("PAD-4.strict.async", "scheduler", "masks", "accepted: same_as")
def padding_shifts_the_mask_rows(sound, self, job):
    return sound(job)[: len(self.unpadded(job.draft)) + 1]


def mask_fault(caught_by, symptom):
    return fault(caught_by, "sampler", "mask", symptom)


@mask_fault("UNA-1.greedy.beyond", "accepted: samples_best")
def upstream_unmasked(sound, self, logits, request):
    return logits


@mask_fault("UNA-1.greedy.hole", "accepted: samples_best")
def masks_only_beyond_the_end(sound, self, logits, request):
    return np.where(np.arange(len(logits)) > max(self.tokenizer.assigned), -np.inf, logits)


@mask_fault("UNA-1.assigned.edges", "accepted: samples_best")
def masks_from_the_count_on(sound, self, logits, request):
    logits[len(self.tokenizer.assigned) :] = -np.inf
    return sound(logits, request)


@mask_fault("UNA-1.assigned.added", "accepted: samples_best")
def masks_added_tokens(sound, self, logits, request):
    logits[self.tokenizer.added["<|tool|>"]] = -np.inf
    return sound(logits, request)


@mask_fault("UNA-1.greedy.beyond", "accepted: samples_best")
def misses_the_last_row(sound, self, logits, request):
    return np.append(sound(logits.copy(), request)[:-1], logits[-1])


@mask_fault("UNA-1.greedy", "accepted: samples_best")
def masks_only_random_sampling(sound, self, logits, request):
    return sound(logits, request) if request.temperature else logits


@mask_fault("UNA-1.random", "accepted: samples_best")
def masks_only_greedy_sampling(sound, self, logits, request):
    return logits if request.temperature else sound(logits, request)


@mask_fault("UNA-1.top-k", "accepted: samples_best")
def masks_after_top_k(sound, self, logits, request):
    return sound(self.truncate(logits, request) if request.top_k else logits, request)


@mask_fault("UNA-1.top-p", "accepted: samples_best")
def top_p_bypasses_the_mask(sound, self, logits, request):
    return logits if request.top_p < 1 else sound(logits, request)


@mask_fault("UNA-1.overwhelming", "accepted: samples_best")
def a_penalty_for_a_mask(sound, self, logits, request):
    return logits - 1e4 * self.unassigned


@mask_fault("UNA-1.search", "accepted: samples_best")
def low_temperature_bypasses_the_mask(sound, self, logits, request):
    return logits if 0 < request.temperature < 0.5 else sound(logits, request)


@fault("UNA-1.batch", "scheduler", "append", "accepted: samples_best")
def masks_only_the_first_row(sound, self, job, token):
    sound(job, token if job is self.running[0] else int(self.model(job).argmax()))


@fault("UNA-2", "tokenizer", "random_prompt", "accepted: draws_assigned_ids_from_everywhere")
def upstream_draws_from_the_whole_range(sound, self, length, random):
    return random.integers(self.size, size=length)


@fault("UNA-2", "tokenizer", "random_prompt", "errored: KeyError")
def upstream_aborts_on_what_it_drew(sound, self, length, random):
    self._encoding.decode(random.integers(self.size, size=length).tolist())
    return sound(length, random)


@fault("UNA-2", "tokenizer", "random_prompt", "accepted: draws_assigned_ids_from_everywhere")
def a_hard_coded_bound_is_one_off(sound, self, length, random):
    return random.choice([*self.assigned, HOLES[0]], length)


@fault("UNA-2", "tokenizer", "random_prompt", "accepted: draws_assigned_ids_from_everywhere")
def draws_only_below_the_first_hole(sound, self, length, random):
    return random.integers(HOLES[0], size=length)


@fault("UNA-3.prompt", "inputs", "render", "errored: KeyError")
def decodes_the_prompt_strictly(sound, self, request):
    tokens = sound(request)
    self.tokenizer._encoding.decode(tokens)
    return tokens


@fault("UNA-3.output", "scheduler", "verify", "crashed: KeyError")
def decodes_the_best_logit_strictly(sound, self, job, masks):
    self.tokenizer._encoding.decode([int(self.model(job).argmax())])
    sound(job, masks)


@fault("VOC-1", "inputs", "render", "accepted: costs_the_same")
def upstream_counts_the_vocabulary(sound, self, request):
    self.tokenizer.size = max(self.tokenizer.assigned) + 1
    return sound(request)


@fault("VOC-1", "inputs", "render", "accepted: costs_the_same")
def copies_the_vocabulary_for_chat(sound, self, request):
    if request.form == "chat":
        list(self.tokenizer.pieces)
    return sound(request)


@fault("VOC-1", "tokenizer", "decode", "accepted: costs_the_same")
def recounts_now_and_then(sound, self, tokens):
    self.calls = getattr(self, "calls", 0) + 1
    if self.calls % 3 == 0:
        max(self.assigned)
    return sound(tokens)


@fault("VOC-2", "inputs", "render", "rejected")
def counts_the_base_vocabulary(sound, self, request):
    self.tokenizer.size = min(self.tokenizer.added.values())
    return sound(request)
