"""Faults for the guard `transfers`."""

from faults import fault, planted

from pytest_vllm_guards.targets.reference.cache import PagedCache

__all__ = ["planted"]

WRONG = "accepted: equals_the_oracle"


@fault("TRA-1.unfinished-store.full", "offloading", "store", WRONG)
def a_store_is_offered_before_it_has_ended(sound, self, job, name, block):
    sound(job, name, block)
    self.host |= {name: each.copy for name, each in self.stores.items()}


@fault("TRA-1.load.full", "offloading", "load", WRONG)
def a_request_does_not_wait_for_its_load(sound, self, job, blocks):
    sound(job, blocks)
    job.load = None


@fault("TRA-2.reuse.full", "offloading", "evict", WRONG)
def a_block_is_reused_while_it_is_stored(sound, self, block):
    PagedCache.evict(self, block)


@fault("TRA-3.load.recompute.full", "offloading", "loaded", WRONG)
def a_failed_load_counts_as_done(sound, self, load, is_done):
    sound(load, True)


@fault("TRA-3.store.full", "offloading", "stored", WRONG)
def a_failed_store_counts_as_done(sound, self, store, is_done):
    sound(store, True)


@fault("TRA-4.load.full", "offloading", "drop", "accepted: gives_possible_work")
def an_aborted_load_gives_its_blocks_back_at_once(sound, self, job):
    if job.load:
        self.release(job.load.blocks.values())
        job.load.blocks = {}
    sound(job)


@fault("TRA-4.load.full", "offloading", "loaded", "accepted: makes_progress")
def an_aborted_load_keeps_its_blocks_for_ever(sound, self, load, is_done):
    if load.job.load is load:
        sound(load, is_done)


@fault("TRA-5.idle.full", "offloading", "reset", WRONG)
def a_store_in_flight_outlives_a_full_reset(sound, self, fully):
    sound(False)
    if fully:
        self.host.clear()


@fault("TRA-6.abort.any-step", "handover", "abort", "accepted: stops_at_the_end")
def an_abort_reaches_only_the_decoder(sound, self, ask):
    self.decoder.abort(ask)


@fault("TRA-6.full-cache.full", "sender", "store", WRONG)
def the_prefiller_sends_the_next_block(sound, self, job, name, block):
    sound(job, name, (block + 1) % self.size)


@fault("TRA-7.near-repeat", "offloading", "key", WRONG)
def a_connectors_key_has_no_salt(sound, self, request, tokens):
    return tuple(tokens)


@fault("TRA-7.near-repeat", "offloading", "key", WRONG)
def a_connectors_key_forgets_the_prefix(sound, self, request, tokens):
    return len(tokens), sound(request, tokens[-self.setup.block_size :])


@fault("TRA-8.search.full", "offloading", "load", WRONG)
def a_load_fills_its_blocks_backwards(sound, self, job, blocks):
    sound(job, dict(zip(blocks, reversed(blocks.values()), strict=True)))
