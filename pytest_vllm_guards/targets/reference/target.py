"""The reference engine's front end."""

from __future__ import annotations

import time
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import __version__
from ...contract import (
    Capability,
    Choice,
    Config,
    Description,
    Draw,
    EngineDied,
    GrammarCall,
    Reply,
    Request,
    Target,
)
from ...contract.oracle import END, LETTERS, OracleModel
from ...contract.stepping import Schedule, Stepper
from . import wire
from .api import bodies
from .api.bodies import Reader
from .api.media import WIDTH, Media
from .api.parsing import Parser
from .api.rendering import Renderer
from .api.routes import Routes
from .api.writing.chats import Chats
from .api.writing.completions import Completions
from .api.writing.messages import Messages
from .api.writing.responses import Responses
from .api.writing.results import Results
from .api.writing.writer import Writer
from .batcher import Batcher
from .cache import PagedCache
from .detokenizer import Detokenizer
from .encoder import Encoder
from .grammar import BACKENDS
from .handover import Handover, Receiver, Sender
from .inputs import InputProcessor, context_length
from .layouts import Drafter, Layout, Local, Recurrent, Window, WindowDrafter
from .offloading import Offloading
from .oracle_worker import OracleWorker
from .parameters import FIELDS, Parameters
from .sampler import Sampler
from .scheduler import Job, Scheduler
from .stepper import ReferenceStepper
from .tokenizer import Tokenizer

_SAMPLING = {
    "repeats_prompt": True,
    "bias_first": True,
    "temperature_first": True,
    "logprobs": "raw",
}
_UNSTEPPED = (
    "shared_checkpoints",
    "async_depth",
    "offload_chunk",
    "offload_policy",
    "loads_at_once",
)


class ReferenceTarget(Target):
    fork_safe = True

    def start(self, config: Config) -> Description:
        tokenizer = Tokenizer(config.vocab_size or 300, config.narrow, config.tokenizer)
        self.tokenizer, self._seconds = tokenizer, 0.0
        self.inputs = InputProcessor(tokenizer, config, Parameters(tokenizer))
        self.scheduler = Scheduler(Sampler(tokenizer), config)
        self.detokenizer, parser = Detokenizer(tokenizer), Parser()
        writers: dict[type[bodies.Body], Writer[Any]] = {
            bodies.Completion: Completions(tokenizer, parser),
            bodies.Chat: Chats(tokenizer, parser),
            bodies.Response: Responses(tokenizer, parser),
            bodies.Messages: Messages(tokenizer, parser),
        }
        renderer = Renderer(tokenizer, Media())
        self.routes = Routes(Reader(), renderer, self.detokenizer, writers, Results(), self.reply)
        return Description(
            name="reference",
            version=__version__,
            capabilities=set(Capability) - {Capability.STREAMING, Capability.HANG_UP},
            unstepped=_UNSTEPPED,
            context_length=context_length(config),
            grammar_backends=list(BACKENDS),
            ran={"engine": "the kit's own reference engine", "device": "cpu"},
            generators=["random-prompt"],
            vocab_size=tokenizer.rows,
            unassigned=np.flatnonzero(self.scheduler.sampler.unassigned).tolist(),
            added=[each for each in tokenizer.added.values() if each < tokenizer.rows],
            input_only={n: text for text, n in tokenizer.added.items() if n >= tokenizer.rows},
            fields=FIELDS,
            embedding_width=WIDTH,
            tokenizer=tokenizer.file() if config.task == "chat" else "",
            end_token=tokenizer.end,
            sampling=_SAMPLING,
            families=["decisions"],
            code=[str(__package__)],
            characters=tokenizer.characters(),
        )

    def generate(self, request: Request) -> Reply:
        (answer,) = self.generate_batch([request])
        if isinstance(answer, Exception):
            raise answer
        return answer

    def generate_batch(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        if any(each.is_body for each in requests):
            return self.routes.serve(requests, self.run)
        return self.complete(requests)

    def complete(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        jobs, began = self.run(requests), time.thread_time()
        answers = [job if isinstance(job, Exception) else self.reply(job) for job in jobs]
        self._seconds += time.thread_time() - began
        return answers

    def run(self, requests: Sequence[Request]) -> list[Job | Exception]:
        began = time.thread_time()
        messages = list(map(self.admit, requests))
        self._seconds += time.thread_time() - began
        try:
            jobs = [
                each if isinstance(each, Exception) else self.scheduler.add(wire.decode(each))
                for each in messages
            ]
            while self.scheduler.running:
                self.scheduler.step()
        except Exception as error:
            traceback.print_exc()
            raise EngineDied("the engine core died") from error
        return jobs

    def stepper(self, schedule: Schedule) -> Stepper:
        setup = schedule.setup
        letters = {each: self.tokenizer.encode(each)[0] for each in LETTERS}
        model = OracleModel({**letters, END: self.tokenizer.end}, setup)
        kinds = {"full": Layout, "window": Window, "local": Local, "state": Recurrent}
        by_name = {each.name: kinds[each.name](setup) for each in model.layers}
        if setup.drafter_cache and setup.drafter_window:
            by_name["drafter"] = WindowDrafter(setup, [])
        elif setup.drafter_cache:
            by_name["full"] = Drafter(setup, ["full"] if "full" in by_name else [])
        layouts = list(by_name.values())
        if setup.handover:
            sender, receiver = Sender(setup, layouts, model), Receiver(setup, layouts, model)
            receiver.host = sender.host
            return Handover(self.stepped(model, sender), self.stepped(model, receiver), sender)
        if setup.transfers:  # Its one connector also stands for the one that a user names.
            return self.stepped(model, Offloading(setup, layouts, model))
        return self.stepped(model, PagedCache(setup, layouts))

    def stepped(self, model: OracleModel, cache: PagedCache) -> ReferenceStepper:
        setup = cache.setup
        config = Config(
            draft_length=setup.draft_length,
            async_scheduling=setup.async_scheduling,
            grammar_backend=setup.grammar_backend or None,
        )
        batcher = Batcher(setup, cache, Encoder(setup.encoder_cache))
        worker = OracleWorker(model, batcher, self.tokenizer.rows)
        return ReferenceStepper(Scheduler(self.scheduler.sampler, config, batcher), worker)

    def admit(self, request: Request) -> bytes | Exception:
        try:
            return wire.encode(self.inputs.process(request))
        except Exception as error:
            return error

    def reply(self, job: Job) -> Reply:
        jobs = [job, *(each for each in job.siblings if each.finished)]
        outputs = (self.detokenizer.output(each, False) for each in jobs)
        choices = [
            Choice(index=n, text=it.text, token_ids=it.job.output, finish_reason=it.finish_reason)
            for n, it in enumerate(outputs)
        ]
        prompt_scored = job.prompt_scored if job.request.prompt_logprobs else []
        return Reply(
            token_ids=job.output,
            text=choices[0].text,
            prompt_length=job.request.prompt_length,
            routing=job.routing,
            finish_reason=choices[0].finish_reason,
            completions=len(choices),
            choices=choices,
            logprobs=[len(each.top) or 1 for each in job.scored],
            scored=[each.scored for each in jobs],
            prompt_scored=prompt_scored or None,
            prompt_logprobs=[len(each.top) for each in prompt_scored],
            **job.evidence,
        )

    def hand_to_grammar(self, backend: str, token_ids: Sequence[int]) -> None:
        BACKENDS[backend]("[a-z]+", self.tokenizer, []).validate_tokens(token_ids)

    def front_end_seconds(self) -> float:
        return self._seconds

    def draw(self, generator: str, per_entry: int) -> Draw:
        count = per_entry * self.tokenizer.rows
        return Draw(self.tokenizer.random_prompt(count, np.random.default_rng(0)))

    def grammar_calls(self) -> list[GrammarCall]:
        calls = list(self.scheduler.grammar_calls)
        self.scheduler.grammar_calls.clear()
        return calls
