"""A model that says letters by a hash of all that it has read, with a batch and a prefix cache."""

import codecs
import collections
import contextlib
import itertools
import string
import threading
import zlib

import numpy as np

from pytest_vllm_guards.contract import Scored
from pytest_vllm_guards.targets.reference.grammar import BACKENDS

UNLIKELY = -20.0


def mixed(state, number):
    return hash((state, number))  # Of integers, it is the same in every process.


class Job:
    """One completion. A habit may change any of this while it runs."""

    def __init__(self, exchange, index, request, options, tokenizer):
        self.exchange, self.body, self.index = exchange, exchange.body, index
        self.request, self.options = request, options
        """What the reference engine has checked, and what only this server knows."""
        embedded = [int(row[0]) for row in request.prompt_embeddings or ()]
        self.prompt = list(request.prompt_token_ids or embedded)
        self.adapter = options["adapter"]
        self.stop = list(request.stop)
        self.state = zlib.crc32(self.adapter.encode())
        """It alone decides what the model would like to say next."""
        self.cached_tokens = 0
        self.output, self.text, self.finish_reason = [], "", None
        self.scored, self.stopped_at = [], None
        """Its tokens with their log-probabilities, if asked for, and the stop string it met."""
        self.random = np.random.default_rng([request.seed or 0, index])
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.grammar = None
        if request.regex is not None:
            self.grammar = BACKENDS["strict"](request.regex, tokenizer, [])
        self._told = 0

    def news(self):
        """The text that no stream has had yet, less what may still become a stop string."""
        end = len(self.text)
        if not self.finish_reason:
            begun = (n for it in self.stop for n in range(1, end + 1) if it[:n] == self.text[-n:])
            end -= max(begun, default=0)
        start, self._told = self._told, max(self._told, end)
        return self.text[start:end]


class Model:
    def __init__(self, engine, habit):
        self.tokenizer, self.sampler, self.habit = engine.tokenizer, engine.scheduler.sampler, habit
        self.letters = [self.tokenizer.encode(each)[0] for each in string.ascii_lowercase]
        self.lock, self.seats = threading.Lock(), threading.Semaphore(habit.seats)
        self.running, self.cache = [], collections.OrderedDict()

    @contextlib.contextmanager
    def seated(self, jobs):
        with self.seats:
            with self.lock:
                self.running += jobs
            try:
                yield
            except ConnectionError:
                self.habit.on_hang_up(jobs[0], self.others(jobs[0]))
                raise
            finally:
                with self.lock:
                    self.running = [each for each in self.running if each not in jobs]

    def others(self, job):
        return [each for each in self.running if each.exchange is not job.exchange]

    def prefill(self, job):
        size = self.habit.block_size
        with self.lock:
            for start in range(0, len(job.prompt), size):
                end = start + size
                key = self.habit.cache_key(job, end)
                if end <= len(job.prompt) and key in self.cache:
                    self.cache.move_to_end(key)
                    job.state = self.cache[key]
                    if job.cached_tokens == start:
                        job.cached_tokens = end
                    self.habit.on_cache_hit(job)
                    continue
                for token in job.prompt[start:end]:
                    job.state = mixed(job.state, token)
                if end <= len(job.prompt):
                    self.cache[key] = job.state
            while len(self.cache) * size > 8 * self.habit.context:
                self.cache.popitem(last=False)

    def step(self, job):
        with self.lock:
            self.habit.before_token(job, self.others(job))
            own = self.own_logits(job.state)
            self.habit.on_logits(job, own)
            logits = self.sampler.shape(self.logits(job, own.copy()), job.request, len(job.output))
            token = self.sampler.sample(logits, job.request, job.random)
            if job.options["logprobs"] is not None:
                job.scored.append(self.scored(own, token, job.options["logprobs"]))
            self.append(job, token)

    def own_logits(self, state):
        logits = np.full(self.tokenizer.rows, UNLIKELY)
        logits[self.letters] = 0.0
        logits[self.letters[(state >> 8) % len(self.letters)]] = 0.25
        return logits

    def scored(self, logits, token, count):
        return self.sampler.scored(logits - np.logaddexp.reduce(logits), token, count)

    def prompt_scored(self, job, count):
        """Nothing predicts the first token."""
        scored, state = [Scored(job.prompt[0], None)], zlib.crc32(job.adapter.encode())
        for before, token in itertools.pairwise(job.prompt):
            state = mixed(state, before)
            scored.append(self.scored(self.own_logits(state), token, count))
        return scored

    def logits(self, job, logits):
        for token, bias in job.options["logit_bias"].items():
            logits[token] += bias
        logits = self.sampler.penalize(logits, job.request, job.output)
        logits = self.sampler.ban(logits, job.request, job.output)
        if job.grammar:
            logits[~job.grammar.mask()] = -np.inf
        return logits

    def append(self, job, token):
        job.output.append(token)
        job.state = mixed(job.state, token)
        if job.grammar:
            job.grammar.accept_tokens([token])
        is_last = len(job.output) >= min(
            job.request.max_tokens, self.habit.context - len(job.prompt)
        )
        job.text += job.decoder.decode(self.tokenizer.pieces.get(token, b""), is_last)
        ends = token == self.tokenizer.end and not job.options["ignore_eos"]
        stops = [each for each in job.stop if each in job.text]
        if stops and len(job.output) >= job.request.min_tokens:
            job.stopped_at = min(stops, key=job.text.index)
            job.text, job.finish_reason = job.text.partition(job.stopped_at)[0], "stop"
        elif ends or token in job.request.stop_token_ids:
            job.finish_reason = "stop"
        elif is_last:
            job.finish_reason = "length"
