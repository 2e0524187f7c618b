"""Faults for the guard `layouts`."""

from faults import fault, planted

__all__ = ["planted"]

WRONG = "accepted: equals_the_oracle"


def states_of(job):
    """By how many tokens each covers."""
    return {page.stop: it for page, it in job.blocks.items() if page.layout.layers == ("state",)}


@fault("LAY-1.preemption.one-more", "window", "is_spent", WRONG)
def a_window_is_freed_one_token_early(sound, self, page, computed):
    return sound(page, computed + 1)


@fault("LAY-1.hit.two-more", "window", "read", WRONG)
def a_hit_needs_only_the_windows_last_block(sound, self, start):
    return list(sound(start))[-1:]


@fault("LAY-1.hit.local-chunks", "local", "first_read", WRONG)
def a_local_chunk_ends_with_each_block(sound, self, start):
    return start - start % self.size


@fault("LAY-2.hit.hybrid", "recurrent", "ends", WRONG)
def a_state_counts_for_the_last_edge_before_it(sound, self, page):
    return [self.last_edge(page.stop + 1)]


@fault("LAY-2.drafts.hybrid", "batcher", "advance", WRONG)
def the_state_of_a_rejected_draft_is_kept(sound, self, job):
    states, stop = states_of(job), job.computed + job.scheduled
    if states:
        self.cache.contents(states[stop])[:] = self.cache.contents(states[max(states)])
    sound(job)


@fault("LAY-3.chunks", "cache", "publish", WRONG)
def a_checkpoint_has_the_state_of_the_steps_end(sound, self, job, start):
    states = states_of(job)
    for stop, block in states.items():
        if start < stop < min(job.computed, job.request.prompt_length):
            self.contents(block)[:] = self.contents(states[job.computed])
    sound(job, start)


@fault("LAY-3.same-step", "cache", "copy", WRONG)
def a_partial_hit_is_not_copied(sound, self, shared):
    return shared


@fault("LAY-4.hit", "cache", "key", WRONG)
def a_key_has_no_images(sound, self, request, tokens):
    return tuple(tokens)


@fault("LAY-4.shared", "encoder", "keep", "crashed: KeyError")
def an_image_is_evicted_in_the_step_that_needs_it(sound, self, image):
    self.in_use.clear()
    return sound(image)


@fault("LAY-5.hit", "cache", "name", "accepted: drafts_from_its_own_cache")
def a_drafters_key_lacks_the_next_token(sound, self, job, layout, end):
    return sound(job, layout, end - layout.lookahead)


@fault("LAY-5.guesses", "drafter", "written", "accepted: gives_possible_work")
def the_drafters_guesses_get_no_blocks(sound, self, start, stop, drafts):
    return self.pages(start, stop + drafts)


@fault("LAY-6.preemption", "batcher", "preempt", WRONG)
def a_step_in_flight_outlives_a_preemption(sound, self, job):
    batches = [each for each in self.in_flight if job in each]
    sound(job)
    for batch in batches:
        batch.append(job)


@fault("LAY-7.window", "batcher", "advance", "accepted: makes_progress")
def blocks_behind_a_window_are_lost(sound, self, job):
    before = dict(job.blocks)
    sound(job)
    for page in before.keys() - job.blocks.keys():
        self.cache.take(before[page])


@fault("LAY-8.search.window", "cache", "name", WRONG)
def all_layers_have_one_key(sound, self, job, layout, end):
    return sound(job, layout, end)[1]
