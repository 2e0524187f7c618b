"""Habits of the mock server that mishandle hang-ups, batches or the cache."""

import os
import threading

import servers
from mock_server.model import mixed


class Traffic(servers.Habit):
    """Sound, with few seats and two adapters, and slow enough for requests to meet."""

    context, seats, token_seconds, adapters = 512, 4, 0.002, ("one", "two")


class DiesOfAnEarlyHangUp(Traffic):
    def on_hang_up(self, job, others):
        if not job.output:
            os.abort()


class KeepsTheSlot(Traffic):
    def on_hang_up(self, job, others):
        threading.Event().wait()


class AHangUpSpoilsANeighbour(Traffic):
    def on_hang_up(self, job, others):
        for other in others[:1]:
            other.state += 1


class Spoils(Traffic):
    def before_token(self, job, others):
        if self.is_spoiled(job, others):
            job.state = mixed(job.state, -1)


class Noisy(Spoils):
    """As rounding does: it depends on the batch, and seldom turns a token."""

    def is_spoiled(self, job, others):
        return others and mixed(job.state, len(others)) % 40 == 0


class MixesAdapters(Spoils):
    def is_spoiled(self, job, others):
        return any(each.adapter != job.adapter for each in others)


class LeaksAPenalty(Spoils):
    def is_spoiled(self, job, others):
        return any("presence_penalty" in each.body for each in others)


class MixesIds(Spoils):
    def is_spoiled(self, job, others):
        name = job.body.get("request_id")
        return name and any(each.body.get("request_id") == name for each in others)


class PadsWrongly(Spoils):
    def is_spoiled(self, job, others):
        return any(len(each.prompt) > 3 * len(job.prompt) for each in others)


class KeysByOneBlock(Traffic):
    def cache_key(self, job, end):
        adapter, salt, tokens = super().cache_key(job, end)
        return adapter, salt, end, tokens[-self.block_size :]


class SharesBetweenAdapters(Traffic):
    def cache_key(self, job, end):
        return super().cache_key(job, end)[1:]


class SharesBetweenSalts(Traffic):
    def cache_key(self, job, end):
        adapter, _, tokens = super().cache_key(job, end)
        return adapter, tokens


def launching(habit=""):
    """A URL, and the command that starts its server. "mixes-ids" names `MixesIds`."""
    return servers.command(globals()[habit.title().replace("-", "") or "Traffic"]())
