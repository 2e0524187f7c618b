"""Plays a schedule on a stepped engine, and logs what happened. It judges nothing."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Sequence

from ..checks.log import Completion, Fate, Log
from ..contract import EngineDied, Rejected
from ..contract.oracle import Impossible, OracleModel, Work, right_answer
from ..contract.stepping import CONTEXT, Ask, Move, Output, Phase, Schedule, Stepper

PATIENCE = 200
"""So many steps with no new token and no new position computed are a stall."""
_LONGEST_STORY = 40
_MOST_STEPS = 20_000


def simulate(schedule: Schedule, stepper: Stepper) -> Log:
    with contextlib.closing(stepper):
        return _Simulation(schedule, stepper).run()


class _Simulation:
    def __init__(self, schedule: Schedule, stepper: Stepper) -> None:
        self._schedule, self._stepper, self._log = schedule, stepper, Log()
        self._model: OracleModel = stepper.model
        self._asks: dict[str, Ask] = {}
        self._reached: Counter[str] = Counter()
        self._preempted: set[str] = set()
        self._latest: dict[tuple[str, int], Work] = {}
        self._owners: dict[int, str] = {}
        """By full block, the request that computed it."""
        self._clock = self._progress = 0

    def run(self) -> Log:
        log = self._log
        try:
            for move in self._schedule.moves:
                self._make(move)
            while (self._open() or not self._stepper.is_idle()) and not log.stalled:
                self._step()
            log.held = "" if log.stalled else self._stepper.held()
        except Impossible as work:
            log.impossible = str(work)
        except _NotTaken as failure:
            raise failure.error from None
        except Exception as error:
            raise EngineDied("the engine core would die") from error
        log.reached = {"schedule": 1, "step": self._clock, **self._reached}
        return log

    def _make(self, move: Move) -> None:
        ask = self._asks.get(move.name)
        if move.ask:
            self._send(move.ask)
        elif move.verb == "step":
            for _ in range(move.count):
                self._step()
        elif move.verb == "wait" and ask:
            while self._phase(ask) not in (move.phase, "finished") and not self._log.stalled:
                self._step()
        elif move.verb.startswith("abort") and ask:
            self._abort(ask, mid_step=move.verb != "abort")
        elif move.verb.endswith("reset") and self._stepper.reset_cache(move.verb != "reset"):
            self._tell("the cache is reset")
            self._reached["cache reset"] += 1
            self._model.forget()
            self._owners.clear()

    def _send(self, ask: Ask) -> None:
        names = {each.request_id or each.name for each in self._open()}
        fate = self._log.fates[ask.name] = Fate(id_in_use=(ask.request_id or ask.name) in names)
        self._asks[ask.name], self._progress = ask, self._clock
        self._tell(f"{ask.name} arrives")
        try:
            self._stepper.add(ask)
        except Rejected as refusal:
            fate.refusal, fate.ended = str(refusal) or "refused", self._clock
        except Exception as error:
            raise _NotTaken(error) from None

    def _abort(self, ask: Ask, *, mid_step: bool) -> None:
        fate, phase = self._log.fates[ask.name], self._phase(ask)
        self._reached[f"abort while {phase}"] += 1
        fate.left_in = fate.left_in or phase
        if mid_step:
            self._tell(f"{ask.name} is aborted while {phase}, during the next step")
            self._step(ask)
        else:
            self._tell(f"{ask.name} is aborted while {phase}")
            self._stepper.abort(ask)
        fate.ended = self._clock if fate.ended is None else fate.ended

    def _step(self, aborted: Ask | None = None) -> None:
        self._clock += 1
        stepper, busy = self._stepper, bool(self._open())
        outputs = stepper.step_and_abort(aborted) if aborted else stepper.step()
        words: list[str] = []
        while self._model.batches:
            batch = self._model.batches.pop(0)
            words += (self._note_work(each, batch) for each in batch)
            self._reached["mixed step"] += len({each.ask.name for each in batch}) > 1
        before, self._preempted = self._preempted, stepper.preempted()
        for name in sorted(self._preempted - before):
            self._note(name, "preemption")
            words.append(f"{name} is preempted")
        words += filter(None, map(self._note_output, outputs))
        if words:
            self._tell(f"step {self._clock}: {'; '.join(words)}")
        if not busy and stepper.is_idle():
            self._progress = self._clock
        self._log.stalled |= self._clock - self._progress >= PATIENCE or self._clock > _MOST_STEPS

    def _note_work(self, work: Work, batch: Sequence[Work]) -> str:
        name, stop, size = work.ask.name, len(work.token_ids), self._schedule.setup.block_size
        if stop - work.drafted > CONTEXT:
            raise Impossible(f"{name} is run past the end of the context")
        fate = self._log.fates[name]
        completion = fate.completions.setdefault(work.index, Completion())
        if stop > completion.computed:
            completion.computed, self._progress = stop, self._clock
        fate.last_run = self._clock
        fate.beside = sorted({*fate.beside, *(each.ask.name for each in batch)} - {name})
        last, self._latest[name, work.index] = self._latest.get((name, work.index)), work
        if work.start and last is None:
            self._note(name, "cache hit")
        if stop < len(work.ask.prompt):
            self._note(name, "chunked prefill")
        if last and last.drafted and work.start >= len(last.token_ids) - last.drafted:
            whole = work.start == len(last.token_ids)
            self._note(name, "accepted draft" if whole else "rejected draft")
        for place in range(work.start, stop):
            block = work.slots[place] // size
            if place % size == 0 and self._owners.pop(block, name) != name:
                self._note(name, "eviction")
            if place % size == size - 1:
                self._owners[block] = name
        blocks = [each // size for each in work.slots[:stop:size]]
        who = f"{name}.{work.index}" if work.ask.n > 1 else name
        return f"{who} computes {work.start}..{stop - 1} in blocks {blocks}"

    def _note_output(self, output: Output) -> str:
        fate = self._log.fates[output.name]
        if fate.ended is not None:
            fate.late_outputs += bool(output.token_ids or output.finish_reason != "abort")
            return f"{output.name} gets output after its end"
        completion = fate.completions.setdefault(output.index, Completion())
        completion.tokens += self._model.spell(output.token_ids)
        completion.text += output.text
        completion.logprobs += output.logprobs
        if output.prompt_logprobs is not None:
            fate.prompt_logprobs = list(output.prompt_logprobs)
        if not output.finish_reason:
            return ""
        completion.endings.append(output.finish_reason)
        self._progress = self._clock
        if sum(bool(it.endings) for it in fate.completions.values()) >= self._asks[output.name].n:
            fate.ended = self._clock
            self._reached["finished request"] += 1
        return f"{output.name} ends with {completion.tokens!r}"

    def _phase(self, ask: Ask) -> Phase:
        fate = self._log.fates[ask.name]
        if fate.ended is not None:
            return "finished"
        if ask.name in self._preempted:
            return "preempted"
        computed = [each.computed for each in fate.completions.values()]
        last = self._latest.get((ask.name, 0))
        end = len(ask.prompt) + len(right_answer(ask).tokens) - 1
        if last and ask.n == 1 and _reaches(last, end, self._model):
            return "finishing"
        furthest = max(computed, default=0)
        return (
            "decoding" if furthest >= len(ask.prompt) else "prefilling" if furthest else "waiting"
        )

    def _open(self) -> list[Ask]:
        return [ask for name, ask in self._asks.items() if self._log.fates[name].ended is None]

    def _note(self, name: str, state: str) -> None:
        self._reached[state] += 1
        if state not in (states := self._log.fates[name].states):
            states.append(state)

    def _tell(self, line: str) -> None:
        if len(self._log.story) <= _LONGEST_STORY:
            self._log.story.append(line if len(self._log.story) < _LONGEST_STORY else "...")


class _NotTaken(BaseException):
    """The front end raised, which fails a request and kills no core."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _reaches(work: Work, end: int, model: OracleModel) -> bool:
    """Whether it computed the right tokens up to there. Drafts may be wrong."""
    right = work.ask.prompt + right_answer(work.ask).tokens
    return model.spell(work.token_ids[:end]) == right[:end]
