"""Faults for the hardened guards, each of a kind that some real engine has had."""

import ctypes
import math
import re

import msgspec
import numpy as np
from faults import fault, planted

from pytest_vllm_guards.contract import Rejected
from pytest_vllm_guards.targets.reference.inputs import CONTEXT_LENGTH
from pytest_vllm_guards.targets.reference.parameters import require

__all__ = ["planted"]


@fault("TOK-1.logit_bias.zero", "parameters", "token_id", "rejected")
def takes_id_zero_for_none(sound, self, name, value):
    require(value, name, "is missing")
    return sound(name, value)


@fault("TOK-1.prompt.last-token", "inputs", "check_tokens", "rejected")
def refuses_the_last_token(sound, self, tokens):
    sound([each + 1 for each in tokens])


@fault("TOK-2.prompt.wraps-32", "inputs", "render", "accepted")
def narrows_prompt_ids(sound, self, request):
    return [ctypes.c_int32(each).value for each in sound(request)]


@fault("TOK-2.logit_bias.from-the-end", "parameters", "token_id", "accepted")
def counts_from_the_end(sound, self, name, value):
    return sound(name, value + self.tokenizer.rows if value < 0 else value)


@fault("TOK-2.allowed_token_ids.input-only", "parameters", "token_id", "accepted")
def bounds_ids_by_the_tokenizer(sound, self, name, value):
    return value if 0 <= value < self.tokenizer.size else sound(name, value)


@fault("TOK-2.prompt.input-only", "inputs", "check_tokens", "accepted")
def bounds_a_prompt_by_the_tokenizer(sound, self, tokens):
    require(all(0 <= each < self.tokenizer.size for each in tokens), "prompt", "holds a bad ID")


@fault("GRA-2.regex.twice", "parameters", "constraint", "crashed: error")
def checks_a_constraint_only_once(sound, self, name, value):
    seen = vars(self).setdefault("seen", set())
    if value in seen:
        return value
    seen.add(value)
    return sound(name, value)


@fault("TOK-3.stop_token_ids+min_tokens.rows", "parameters", "token_ids", "crashed: IndexError")
def trusts_stop_tokens(sound, self, name, value):
    return value if name == "stop_token_ids" else sound(name, value)


@fault("TOK-3.stop_token_ids.wraps-32", "parameters", "token_id", "accepted: has_length")
def narrows_stop_tokens(sound, self, name, value):
    return sound(name, value % 2**32 if name == "stop_token_ids" else value)


@fault("LEN-1.prompt.half-the-context", "inputs", "check_length", "rejected")
def bounded_by_one_step(sound, self, tokens):
    sound(tokens * 4)


@fault("LEN-1.prompt.one-token", "parameters", "length", "accepted: has_length")
def generates_one_too_many(sound, self, name, value):
    return sound(name, value) + 1


@fault("LEN-2.prompt.long-chat", "inputs", "render", "accepted")
def silently_cuts_a_chat(sound, self, request):
    return sound(request)[: CONTEXT_LENGTH - 1 if request.form == "chat" else None]


@fault("LEN-3.prompt.empty", "inputs", "check_length", "errored: IndexError")
def reads_the_first_token(sound, self, tokens):
    sound([tokens[0], *tokens[1:]])


@fault("LEN-3.max_tokens.2e31-1", "sampler", "admit", "crashed: OverflowError")
def adds_lengths_in_32_bits(sound, self, request):
    np.zeros(1, np.int32)[:] = [request.prompt_length + request.max_tokens]


@fault("LEN-3.drafts.to-the-limit", "scheduler", "propose", "crashed: AssertionError")
def drafts_past_the_context(sound, self, job):
    draft = sound(job)
    assert job.request.prompt_length + len(job.output) + len(draft) <= CONTEXT_LENGTH
    return draft


@fault("LIM-1.stop.size-2", "parameters", "listed", "rejected")
def takes_only_one_entry(sound, self, name, value):
    require(len(value) < 2, name, "is too long")
    return value


@fault("LIM-2.n.minus-2", "parameters", "count", "accepted")
def trusts_n(sound, self, name, value):
    return value


@fault("LIM-3.allowed_token_ids.size-1025", "parameters", "listed", "crashed: ValueError")
def leaves_the_cap_to_the_worker(sound, self, name, value):
    return value


@fault("LIM-4.allowed_token_ids", "sampler", "shape", "accepted: samples")
def never_applies_what_it_accepts(sound, self, logits, request, generated):
    return logits


@fault("LIM-4.top_p", "sampler", "admit", "crashed: AssertionError")
def refuses_a_feature_in_the_worker(sound, self, request):
    assert request.top_p == 1


@fault("LIM-5.search", "sampler", "admit", "crashed: AssertionError")
def two_fields_clash(sound, self, request):
    texts = request.stop or request.bad_words
    assert not (texts and (request.logit_bias or request.allowed_token_ids))


@fault("NUM-1.temperature.whole", "parameters", "float", "rejected")
def wants_a_decimal_point(sound, self, name, value):
    require(value == 0 or isinstance(value, float), name, "is no float")
    return sound(name, value)


@fault("NUM-2.top_p.nan", "parameters", "float", "accepted")
def looks_only_for_bad_values(sound, self, name, value):
    return value if math.isnan(value) else sound(name, value)


@fault("NUM-3.seed.2e64", "parameters", "integer", "errored: OverflowError")
def leaves_the_width_to_the_wire(sound, self, name, value):
    return value


@fault("NUM-3.stop.surrogate", "parameters", "text", "errored: UnicodeEncodeError")
def leaves_the_encoding_to_the_wire(sound, self, name, value):
    return value


@fault("GRA-1.regex.ordinary", "scheduler", "masks", "accepted: fits")
def masks_only_the_first_token(sound, self, job):
    return [None] if job.output else sound(job)


@fault("GRA-1.strict.async", "scheduler", "masks", "accepted: fits")
def masks_no_drafted_position(sound, self, job):
    return [None] * len(job.draft) + sound(job)[-1:]


@fault("GRA-2.regex.unclosed", "parameters", "constraint", "accepted")
def drops_a_bad_constraint(sound, self, name, value):
    try:
        return sound(name, value)
    except Rejected:
        return None


@fault("GRA-3.regex.unsatisfiable", "sampler", "mask", "crashed: AssertionError")
def needs_one_allowed_token(sound, self, logits, request):
    assert np.isfinite(logits).any()
    return sound(logits, request)


@fault("GRA-3.regex.late-dead-end", "scheduler", "masks", "crashed: AssertionError")
def takes_one_live_branch_for_all(sound, self, job):
    masks = sound(job)
    if job.grammar and "|" in job.request.regex:
        assert masks[0].any()
    return masks


@fault("GRA-3.regex.late-nothing-allowed", "sampler", "shape", "crashed: AssertionError")
def compares_constraints_only_at_the_first_token(sound, self, logits, request, generated):
    logits = sound(logits, request, generated)
    assert not (generated and request.allowed_token_ids) or np.isfinite(logits).any()
    return logits


@fault("GRA-4.regex.min_tokens", "sampler", "shape", "accepted: fits")
def min_tokens_lifts_the_mask(sound, self, logits, request, generated):
    ended = generated < request.min_tokens and np.isfinite(logits[self.tokenizer.end])
    return np.zeros_like(logits) if ended else sound(logits, request, generated)


@fault("GRA-5.strict", "target", "hand_to_grammar", "errored: OverflowError")
def a_backend_takes_unsigned_ids(sound, self, backend, token_ids):
    sound(backend, np.array(token_ids, np.uint32))


@fault("GRA-6.strict.async", "scheduler", "unpadded", "crashed: OverflowError")
def knows_only_minus_one(sound, self, draft):
    return sound(draft) if -1 in draft else list(draft)


@fault("GRA-6.lenient.async.from-the-end", "scheduler", "masks", "accepted: same_as")
def strikes_a_refused_draft_from_the_mask(sound, self, job):
    first, *others = sound(job)
    if first is not None and job.draft and job.draft[0] < -1:
        first = np.pad(first, (0, -len(first) % 32))
        first[job.draft[0]] = False
        first = first[: self.tokenizer.rows]
    return [first, *others]


@fault("NEI-1.regex.ordinary", "scheduler", "masks", "accepted: as_alone")
def one_grammar_masks_the_batch(sound, self, job):
    return sound(next((each for each in self.running if each.grammar), job))


@fault("NEI-2.prompt.rows", "target", "generate_batch", "rejected")
def one_refusal_fails_the_batch(sound, self, requests):
    answers = sound(requests)
    refusals = [each for each in answers if isinstance(each, Exception)]
    return refusals[:1] * len(answers) or answers


@fault("NEI-3.regex.dead-end", "scheduler", "append", "accepted: as_alone")
def a_dead_end_ends_the_batch(sound, self, job, token):
    sound(job, token)
    for each in self.running if token == self.tokenizer.end else ():
        each.finished = True


@fault("GRA-3.regex.repeats.2e64", "parameters", "constraint", "errored: OverflowError")
def reads_a_repeat_into_64_bits(sound, self, name, value):
    np.array([int(each) for each in re.findall(r"\{(\d+)", str(value))], np.int64)
    return sound(name, value)


@fault("LIM-5.pairs.seed.2e63-1", "sampler", "admit", "crashed: OverflowError")
def gives_each_completion_the_next_seed(sound, self, request):
    np.array([(request.seed or 0) + request.n - 1], np.int64)


@fault("LIM-5.pairs.stop_token_ids.size-1024", "sampler", "admit", "crashed: ValueError")
def adds_the_end_token_to_a_full_list(sound, self, request):
    ends = [self.tokenizer.end] * bool(request.min_tokens)
    sound(msgspec.structs.replace(request, stop_token_ids=request.stop_token_ids + ends))


@fault("LIM-5.pairs.prompt.one-token", "sampler", "admit", "crashed: AssertionError")
def a_bias_reads_the_token_before_the_last(sound, self, request):
    assert not request.logit_bias or request.prompt_length > 1
