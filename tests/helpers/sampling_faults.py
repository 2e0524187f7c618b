"""Faults for the guard `sampling`, planted in the reference engine."""

import dataclasses

import numpy as np
from faults import fault
from msgspec.structs import replace

TOKENS = "accepted: follows_the_logits"
LOGPROBS = "accepted: has_the_logprobs_of_the_logits"
PROMPT = "accepted: scores_its_prompt"


def misread(name, caught_by, method, change, symptom=TOKENS):
    """One method of the sampler gets a request in which `change` has put other values."""

    def with_other_values(sound, self, logits, request, *rest):
        return sound(logits, replace(request, **change(request)), *rest)

    with_other_values.__name__ = name
    fault(caught_by, "sampler", method, symptom)(with_other_values)


for name, caught_by, method, change, *symptom in [
    ("always_takes_the_likeliest", "SAM-1.one", "sample", lambda it: {"temperature": 0}),
    ("takes_temperature_zero_for_unset", "SAM-1.zero", "sample", lambda it: {"temperature": 1}),
    ("never_cools", "SAM-1.low", "sample", lambda it: {"temperature": it.temperature and 1}),
    ("top_k_keeps_one_more", "SAM-2.top_k.two", "truncate", lambda it: {"top_k": 3}, LOGPROBS),
    ("top_p_stops_short", "SAM-2.top_p.two", "truncate", lambda it: {"top_p": 0.05}, LOGPROBS),
    ("min_p_is_absolute", "SAM-2.min_p.two", "truncate", lambda it: {"min_p": 1}, LOGPROBS),
    (
        "filters_before_the_temperature",
        "SAM-2.top_p+temperature",
        "truncate",
        lambda it: {"temperature": it.temperature and 1},
        LOGPROBS,
    ),
    (
        "swaps_two_penalties",
        "SAM-3.presence",
        "penalize",
        lambda it: {"presence_penalty": 0, "frequency_penalty": it.presence_penalty},
    ),
    (
        "spares_the_prompt",
        "SAM-3.repetition.prompt",
        "penalize",
        lambda _: {"prompt_token_ids": []},
    ),
    (
        "penalizes_its_padding",
        "SAM-3.repetition.id-0",
        "penalize",
        lambda it: {"prompt_token_ids": [*it.prompt_token_ids, 0]},
    ),
    (
        "bans_the_end_of_a_word_everywhere",
        "SAM-4.bad_words.two-tokens",
        "ban",
        lambda it: {"bad_words": [each[-1:] for each in it.bad_words]},
    ),
    (
        "rounds_a_bias",
        "SAM-4.logit_bias.adds",
        "shape",
        lambda it: {"logit_bias": {token: int(by) for token, by in it.logit_bias.items()}},
    ),
    ("ends_a_token_early", "SAM-5.end", "shape", lambda it: {"min_tokens": it.min_tokens - 1}),
    ("ends_a_token_late", "SAM-5.end", "shape", lambda it: {"min_tokens": it.min_tokens + 1}),
    (
        "drops_the_penalties_under_a_bias",
        "SAM-9",
        "penalize",
        lambda it: {"frequency_penalty": 0 if it.logit_bias else it.frequency_penalty},
    ),
]:
    misread(name, caught_by, method, change, *symptom)


@fault("SAM-1.one", "sampler", "sample", TOKENS)
def draws_the_same_noise_at_each_step(sound, self, logits, request, random):
    return sound(logits, request, np.random.default_rng(1))


@fault("SAM-6.repeats.zero", "scheduler", "random", "accepted: repeats")
def takes_seed_zero_for_unset(sound, self, request):
    return sound(replace(request, seed=request.seed or None))


@fault("SAM-6.repeats.choices", "scheduler", "random", "accepted: draws_anew")
def gives_each_choice_the_same_seed(sound, self, request):
    return sound(replace(request, index=0))


@fault("SAM-6.batch", "scheduler", "verify", "accepted: repeats")
def shares_one_generator_in_a_batch(sound, self, job, masks):
    job.random = self.running[0].random
    sound(job, masks)


@fault("SAM-7.penalties", "scheduler", "score", LOGPROBS)
def scores_the_logits_that_it_penalized(sound, self, job, shaped, token):
    return self.sampler.scored(self.sampler.scores(shaped, self.config), token, 3)


@fault("SAM-7.unlikely", "sampler", "scored", LOGPROBS)
def lists_its_own_token_in_place_of_a_likelier(sound, self, scores, token, others):
    likeliest = [each for each, _ in sound(scores, token, others).top]
    return sound(scores, token, list(dict.fromkeys([token, *likeliest]))[: len(likeliest)])


@fault("SAM-7.greedy", "sampler", "scored", LOGPROBS)
def counts_ranks_from_zero(sound, self, *given):
    scored = sound(*given)
    return dataclasses.replace(scored, ranks=[each - 1 for each in scored.ranks])


@fault("SAM-7.chosen.ranks", "sampler", "scored", "accepted: ranks_the_chosen_tokens")
def ranks_tokens_as_they_are_listed(sound, self, *given):
    scored = sound(*given)
    return dataclasses.replace(scored, ranks=list(range(1, len(scored.top) + 1)))


@fault("SAM-7.bulk.plain", "sampler", "scores", "accepted: are_logprobs")
def gives_logits_for_logprobs(sound, self, logits, config):
    return logits


@fault("SAM-8.chunks", "scheduler", "score_prompt", PROMPT)
def shifts_the_rows_after_a_chunk(sound, self, job, count):
    scored = sound(job, count)
    return scored[:64] + scored[63:-1]


@fault("SAM-10.penalties", "scheduler", "verify", TOKENS)
def takes_the_penalties_of_the_first_seat(sound, self, job, masks):
    penalty = self.running[0].request.frequency_penalty
    job.request = replace(job.request, frequency_penalty=penalty)
    sound(job, masks)


@fault("SAM-10.preempted.masks", "scheduler", "step", TOKENS)
def counts_min_tokens_anew_after_a_preemption(sound, self):
    before = set(self.batcher.preempted)
    sound()
    for job in self.batcher.preempted - before:
        job.request = replace(job.request, min_tokens=job.request.min_tokens + len(job.output))


@fault("SAM-11.frequency", "scheduler", "verify", TOKENS)
def counts_no_draft_of_the_same_step(sound, self, job, masks):
    before, penalize = list(job.output), self.sampler.penalize
    self.sampler.penalize = lambda logits, request, _: penalize(logits, request, before)
    sound(job, masks)
    del self.sampler.penalize


@fault("SAM-11.drawn.temperature", "scheduler", "verify", TOKENS)
def accepts_any_draft_that_could_be_drawn(sound, self, job, masks):
    for token in job.draft if job.request.temperature else ():
        if not job.finished:
            self.append(job, token)
    if not job.finished:
        job.draft = [] if job.request.temperature else job.draft
        sound(job, masks)


@fault("SAM-12.messages.top_k", "reader", "decode", TOKENS)
def passes_over_top_k_in_messages(sound, self, data, kind):
    body = sound(data, kind)
    return replace(body, top_k=None) if kind.__name__ == "Messages" else body
