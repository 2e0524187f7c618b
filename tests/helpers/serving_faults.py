"""Faults for the guards of the profile `serving`. Importing this gives all the earlier ones too."""

import msgspec
from faults import fault
from hardened_faults import planted

__all__ = ["planted"]


@fault("CAN-1.stepped.decoding.abort", "scheduler", "abort", "accepted: equals_the_oracle")
def an_abort_frees_shared_blocks(sound, self, job):
    cache, blocks = self.batcher.cache, job.blocks.values()
    cache.users.update({each: 1 - cache.users[each] for each in blocks})
    cache.free = dict.fromkeys(blocks) | cache.free
    sound(job)


@fault("CAN-1.stepped.finished.abort", "scheduler", "abort", "crashed: ValueError")
def an_abort_expects_its_request(sound, self, job):
    self.running.index(job)
    sound(job)


@fault("CAN-1.stepped.retried", "scheduler", "abort", "accepted: equals_the_oracle")
def an_abort_publishes_its_prefix_backwards(sound, self, job):
    cache = self.batcher.cache
    blocks = [each for each in job.blocks.values() if each in cache.names]
    cache.published.update(zip([cache.names[it][0] for it in blocks], blocks[::-1], strict=True))
    sound(job)


@fault("CAN-2.stepped.preempted.abort", "scheduler", "abort", "accepted: stops_at_the_end")
def an_abort_misses_the_preempted(sound, self, job):
    if job not in self.batcher.preempted:
        sound(job)


@fault("CAN-2.stepped.decoding.siblings", "stepper", "jobs_of", "accepted: stops_at_the_end")
def an_abort_misses_further_completions(sound, self, ask):
    return sound(ask)[:1]


@fault("CAN-3.stepped.prefilling.abort", "scheduler", "abort", "accepted: frees_everything")
def an_abort_in_prefill_keeps_the_blocks(sound, self, job):
    job.blocks = job.blocks if job.output else {}
    sound(job)


@fault("CAN-4.stepped.in-use.second", "stepper", "jobs_of", "accepted: makes_progress")
def an_abort_goes_by_the_clients_id(sound, self, ask):
    name = ask.request_id or ask.name
    return [job for job, it in self.open.items() if (it.ask.request_id or it.ask.name) == name]


@fault("CAN-5.search", "scheduler", "abort", "accepted: equals_the_oracle")
def an_abort_publishes_what_was_only_allocated(sound, self, job):
    job.computed = len(job.tokens)
    self.batcher.cache.publish(job, 0)
    sound(job)


@fault("BAT-1.stepped", "batcher", "plan", "accepted: equals_the_oracle")
def a_chunk_is_as_long_as_the_first(sound, self, jobs):
    batch = sound(jobs)
    if batch[1:] and batch[-1].scheduled > batch[0].scheduled > 1:
        batch[-1].computed += batch[-1].scheduled - batch[0].scheduled
        batch[-1].scheduled = batch[0].scheduled
    return batch


@fault("BAT-1.live", "scheduler", "append", "accepted: as_alone")
def the_first_to_end_ends_the_next(sound, self, job, token):
    sound(job, token)
    job.finished |= self.running[0].finished


@fault("BAT-2.stepped.grammar", "scheduler", "masks", "accepted: equals_the_oracle")
def the_first_grammar_masks_those_behind(sound, self, job):
    first = self.running[0]
    return sound(job) if job.grammar or job.draft or not first.grammar else [first.grammar.mask()]


@fault("BAT-2.live.logit_bias", "scheduler", "model", "accepted: as_alone")
def a_bias_reaches_every_row(sound, self, job):
    logits = sound(job)
    for each in (each for each in self.running if each is not job):
        logits[list(each.request.logit_bias)] += list(each.request.logit_bias.values())
    return logits


@fault("BAT-3.stepped", "batcher", "plan", "accepted: equals_the_oracle")
def a_batch_has_one_adapter(sound, self, jobs):
    batch = sound(jobs)
    for job in batch:
        job.request = msgspec.structs.replace(job.request, adapter=batch[0].request.adapter)
    return batch


@fault("BAT-4.search", "batcher", "admit", "crashed: KeyError")
def a_hit_loses_prompt_logprobs(sound, self, job):
    request, job.request = job.request, msgspec.structs.replace(job.request, prompt_logprobs=False)
    is_admitted = sound(job)
    job.request = request
    return is_admitted


@fault("CAC-1.stepped.other-first-half", "cache", "key", "accepted: equals_the_oracle")
def a_key_forgets_the_prefix(sound, self, request, tokens):
    return len(tokens), sound(request, tokens[-self.setup.block_size :])


@fault("CAC-1.stepped.next-turn", "cache", "publish", "accepted: equals_the_oracle")
def a_key_of_output_finds_the_first_block(sound, self, job, start):
    sound(job, start)
    first, *_ = job.blocks.values()
    for page, block in job.blocks.items():
        if page.start > job.request.prompt_length:
            self.published |= dict.fromkeys(self.names.get(block, ()), first)


@fault("CAC-2.stepped.salts", "cache", "key", "accepted: equals_the_oracle")
def a_key_has_only_whether_there_is_a_salt(sound, self, request, tokens):
    return sound(msgspec.structs.replace(request, salt="x" if request.salt else ""), tokens)


@fault("CAC-2.stepped.adapter", "cache", "key", "accepted: equals_the_oracle")
def a_key_has_no_adapter(sound, self, request, tokens):
    return sound(msgspec.structs.replace(request, adapter=0), tokens)


@fault("CAC-3.stepped.eviction", "cache", "evict", "accepted: equals_the_oracle")
def an_evicted_block_keeps_its_key(sound, self, block):
    self.names.pop(block, None)


@fault("CAC-3.stepped.reset", "cache", "reset", "accepted: equals_the_oracle")
def a_reset_does_nothing(sound, self, fully):
    pass


@fault("CAC-3.stepped.preemption.grammar", "batcher", "preempt", "accepted: equals_the_oracle")
def a_preemption_rewinds_the_grammar(sound, self, job):
    sound(job)
    if job.grammar and job.output:
        job.grammar.rollback(1)


@fault("CAC-4.stepped", "batcher", "rank", "accepted: makes_progress")
def the_furthest_ahead_is_preempted(sound, self, job):
    return job.computed


@fault("CAC-5.search", "cache", "take", "accepted: equals_the_oracle")
def a_hit_leaves_the_block_free(sound, self, block):
    was_free = block in self.free and block in self.names
    sound(block)
    self.free |= {block: None} if was_free else {}
    return block
