"""Habits of the mock server that mishandle hang-ups, batches or the cache, or merely round."""

import os
import random

import servers
from mock_server.model import mixed


class Traffic(servers.Habit):
    """Sound, with two adapters, and slow enough for requests to meet.

    With `one_in`, rounding tips one token in so many, once `noisy_from` requests run.
    A subclass's fault shows on `route`, or else on all.
    """

    context, token_seconds, adapters = 512, 0.001, ("one", "two")
    one_in, noisy_from, route = 0, 2, ""

    def before_token(self, job, others):
        is_noisy = self.one_in and 1 + len(others) >= self.noisy_from
        if is_noisy and random.Random(mixed(job.state, len(others))).randrange(self.one_in) == 0:
            job.state = mixed(job.state, -2)
        if self.is_faulty(job.exchange) and self.is_spoiled(job, others):
            job.state = mixed(job.state, -1)

    def is_faulty(self, exchange):
        return self.route in ("", exchange.route)

    def is_spoiled(self, job, others):
        return False


class DiesOfAnEarlyHangUp(Traffic):
    def on_hang_up(self, job, others):
        if not job.output:
            os.abort()


class KeepsTheSlot(Traffic):
    seats = 4

    def on_hang_up(self, job, others):
        if self.is_faulty(job.exchange):
            job.exchange.server.closing.wait()


class SwapsReplies(Traffic):
    """A request that joins others gets the text of one of them."""

    def is_spoiled(self, job, others):
        if not job.output:
            job.first_state = job.state
            job.state = next((it.first_state for it in others if it.output), job.state)


class SwapsResults(Traffic):
    """The first two inputs of a request get each other's. All differ a little by batch."""

    swaps = True

    def on_reply(self, exchange, reply):
        rows = reply.get("data") or reply.get("results") or []
        for row in rows:
            for key in {"score", "relevance_score"} & set(row):
                row[key] += 1e-3 * len(rows)
            if "embedding" in row:
                row["embedding"] = [each + 1e-4 * len(rows) for each in row["embedding"]]
        if self.swaps and rows[1:]:
            rows[0]["index"], rows[1]["index"] = rows[1]["index"], rows[0]["index"]


class CorruptsHits(Traffic):
    def on_cache_hit(self, job):
        if self.is_faulty(job.exchange):
            job.state = mixed(job.state, -1)


class RoundsOnHits(Traffic):
    def before_token(self, job, others):
        if job.cached_tokens and random.Random(job.state).randrange(10) == 0:
            job.state = mixed(job.state, -2)


class CachesNothing(Traffic):
    def cache_key(self, job, end):
        return object()


class KeysByOneBlock(Traffic):
    def cache_key(self, job, end):
        adapter, salt, tokens = super().cache_key(job, end)
        return adapter, salt, end, tokens[-self.block_size if self.is_faulty(job.exchange) else 0 :]


class KeysByTheBeginning(Traffic):
    def cache_key(self, job, end):
        adapter, salt, tokens = super().cache_key(job, end)
        return adapter, salt, end, tokens[:32]


class SharesBetweenAdapters(Traffic):
    def cache_key(self, job, end):
        return super().cache_key(job, end)[1:]


class SharesBetweenSalts(Traffic):
    def cache_key(self, job, end):
        adapter, _, tokens = super().cache_key(job, end)
        return adapter, tokens
