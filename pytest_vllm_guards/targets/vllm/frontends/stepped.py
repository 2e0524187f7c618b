"""The stepped front end: `LLMEngine` and its core in this process, with the oracle's worker."""

from __future__ import annotations

import abc
import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import torch

from ....contract import Rejected, Unsupported
from ....contract.oracle import END, LETTERS, OracleModel
from ....contract.stepping import Ask, Output, Schedule, Stepper
from ....isolation import misfits, tracebacks
from ...weightless import model
from ...weightless.errors import is_client_error
from ..compat import in_process, parameters, release, server
from ..workers.oracle import NAME, OracleWorker

_OF_THE_MODEL = ("tokenizer", "tokenizer_mode", "hf_overrides", "logits_processors")


@contextlib.contextmanager
def starting(engine_args: Mapping[str, Any], worker: type) -> Iterator[dict[str, Any]]:
    """Gives the arguments that every stepped engine has."""
    given = server.for_the_library(engine_args)
    given = {name: value for name, value in given.items() if name not in _OF_THE_MODEL}
    try:
        yield given | {
            "model": _model(),
            "enforce_eager": True,
            "worker_cls": release.qualified(worker),
        }
    except Unsupported:
        raise
    except Exception as error:
        if misfits.of_exception(tracebacks.raised(traceback.format_exc())):
            raise
        raise Unsupported(f"the engine does not start with these settings: {error!r}") from None


class SteppedEngine(Stepper):
    """What is the same with a front end and without."""

    _core: Any
    _worker: Any

    def abort(self, ask: Ask) -> None:
        self._core.abort_requests(self._forgotten(ask))

    def step_and_abort(self, ask: Ask) -> Sequence[Output]:
        """The core's input thread puts an abort on two queues: for this step, and for after it."""
        requests = self._forgotten(ask)
        if early := getattr(self._core, "aborts_queue", None):
            early.put(requests)
        outputs = self.step()
        self._core.abort_requests(requests)
        return outputs

    def is_idle(self) -> bool:
        return not (self._core.scheduler.has_requests() or self._core.batch_queue)

    def held(self) -> str:
        return ", ".join(f"{count} {name}" for name, count in self._counts().items() if count)

    def preempted(self) -> set[str]:
        return self._named("PREEMPTED")

    def loading(self) -> set[str]:
        return self._named("WAITING_FOR_REMOTE_KVS")

    @abc.abstractmethod
    def _forgotten(self, ask: Ask) -> list[str]:
        """Drop it from the front end, and give the IDs by which the core knows it."""

    def _counts(self) -> dict[str, int]:
        scheduler = self._core.scheduler
        pool = scheduler.kv_cache_manager.block_pool
        return {
            "cache blocks": pool.num_gpu_blocks - 1 - pool.get_num_free_blocks(),  # One is null.
            "requests in the scheduler": len(scheduler.requests),
            "requests in the worker": len(self._worker.sequences),
        }

    def _named(self, status: str) -> set[str]:
        requests = self._core.scheduler.requests.values()
        return {it.sampling_params.extra_args[NAME] for it in requests if it.status.name == status}


class SteppedFrontEnd(SteppedEngine):
    def __init__(self, schedule: Schedule, engine_args: Mapping[str, Any]) -> None:
        with starting(engine_args, OracleWorker) as given:
            self._engine = in_process.engine(given | in_process.arguments(schedule))
        self._core = self._engine.engine_core.engine_core
        self._core.structured_output_manager.executor = self._compiler = _Compiler()
        self._worker = self._core.model_executor.driver_worker.worker
        tokenizer = self._engine.get_tokenizer()
        letters = {each: tokenizer.convert_tokens_to_ids(each) for each in LETTERS}
        self.model = self._worker.model = OracleModel({**letters, END: tokenizer.eos_token_id})
        self._worker.asks = self._asks = {each.name: each for each in schedule.asks}
        self._ids: dict[str, str] = {}

    def add(self, ask: Ask) -> None:
        self._compiler.delay = ask.compile_steps
        adapter = None
        if ask.adapter:
            name = f"adapter{ask.adapter}"
            adapter = release.module("lora.request").LoRARequest(name, ask.adapter, name)
        try:
            self._ids[ask.name] = self._engine.add_request(
                ask.request_id or ask.name,
                self._prompt(ask),
                self._params(ask),
                arrival_time=1.0 + len(self._ids),
                lora_request=adapter,
                priority=ask.priority,
            )
        except Exception as error:
            if is_client_error(error, server.http_status(error, in_engine=True)):
                raise Rejected(str(error)) from None
            raise

    def step(self) -> Sequence[Output]:
        self._compiler.tick()
        return [each for result in self._engine.step() for each in self._outputs(result)]

    def reset_cache(self, force: bool) -> bool:
        return bool(self._engine.reset_prefix_cache(force))

    def close(self) -> None:
        in_process.release_engine(self._engine)

    def _forgotten(self, ask: Ask) -> list[str]:
        """By its internal ID, as a server does."""
        known = [self._ids[ask.name]] if ask.name in self._ids else []
        return list(self._engine.output_processor.abort_requests(known, True))

    def _counts(self) -> dict[str, int]:
        front = self._engine.output_processor
        count = len(front.request_states) + len(front.parent_requests)
        return super()._counts() | {"requests in the front end": count}

    def _prompt(self, ask: Ask) -> dict[str, Any]:
        """Its text is never tokenized. It comes back with each output, and says whose that is."""
        tokens = self.model.encode(ask.prompt)
        prompt: dict[str, Any] = {"prompt_token_ids": tokens}
        if ask.embeddings:
            width = release.config_of(self._engine).model_config.get_hidden_size()
            prompt = {"prompt_embeds": torch.tensor(tokens).float()[:, None].repeat(1, width)}
        return prompt | {"prompt": ask.name} | ({"cache_salt": ask.salt} if ask.salt else {})

    def _params(self, ask: Ask) -> Any:
        kinds = release.module("sampling_params").RequestOutputKind
        params = {
            "n": ask.n,
            "seed": 0,
            "max_tokens": ask.max_tokens,
            "stop": ask.stop or None,
            "stop_token_ids": self.model.encode(ask.stop_token) or None,
            "logprobs": 0 if ask.logprobs else None,
            "prompt_logprobs": 0 if ask.prompt_logprobs else None,
            "structured_outputs": {"regex": ask.regex} if ask.grammar else None,
            "output_kind": kinds.DELTA if ask.stream else kinds.FINAL_ONLY,
        }
        return parameters.sampling_params(params, {NAME: ask.name})

    def _outputs(self, result: Any) -> list[Output]:
        rows = result.prompt_logprobs
        prompt = self.model.encode(self._asks[result.prompt].prompt)
        return [
            Output(
                name=result.prompt,
                index=each.index,
                token_ids=each.token_ids,
                text=each.text,
                logprobs=_scores(each.token_ids, each.logprobs or ()),
                prompt_logprobs=_scores(prompt[1:], rows[1:]) if rows else None,
                finish_reason=each.finish_reason,
            )
            for each in result.outputs
        ]


@functools.cache
def _model() -> str:
    return str(model.write_model(model.ARCHITECTURE, experts=False))


def _scores(tokens: Sequence[int], rows: Sequence[Any]) -> list[float]:
    """1 is no log-probability: it stands for a row that is not its token's."""
    padded = [*tokens, *[None] * len(rows)]
    return [row[it].logprob if it in row else 1.0 for it, row in zip(padded, rows, strict=False)]


class _Compiler:
    """In place of the thread pool, so that the schedule says when a grammar is ready."""

    def __init__(self) -> None:
        self.delay = self._clock = 0
        self._jobs: list[tuple[int, Future[Any], Callable[[], Any]]] = []

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.append((self._clock + self.delay, future, lambda: function(*arguments)))
        return future

    def tick(self) -> None:
        due = [each for each in self._jobs if each[0] <= self._clock]
        self._jobs = [each for each in self._jobs if each[0] > self._clock]
        self._clock += 1
        for _, future, job in due:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
