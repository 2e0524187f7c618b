"""Plays a schedule on a stepped engine, and logs what happened. It judges nothing."""

from __future__ import annotations

import contextlib
from collections import Counter

from ..checks.log import Completion, Fate, Log, Misread
from ..contract import EngineDied, Rejected, Unsupported
from ..contract.oracle import Event, Impossible, OracleModel, Work, right_answer
from ..contract.stepping import CONTEXT, Ask, Move, Output, Phase, Schedule, Stepper
from .edges import Edges
from .features import require_layers
from .invariants import PATIENCE, all_hold
from .story import Part, Story

_MOST_STEPS = 20_000


class Died(EngineDied):
    """Its log has the steps up to the death."""

    log: Log


def simulate(schedule: Schedule, stepper: Stepper) -> Log:
    with contextlib.closing(stepper):
        require_layers(schedule.setup, stepper.model)
        return _Simulation(schedule, stepper).run()


class _Simulation:
    def __init__(self, schedule: Schedule, stepper: Stepper) -> None:
        self._schedule, self._stepper, self._log = schedule, stepper, Log()
        self._model: OracleModel = stepper.model
        self._story = Story(self._model, schedule.setup.block_size)
        self._asks: dict[str, Ask] = {}
        self._reached: Counter[str] = Counter()
        self._edges = Edges(self._model, schedule.setup.block_size, self._reached)
        self._preempted: set[str] = set()
        self._latest: dict[tuple[str, int], Work] = {}
        self._owners: dict[int, str] = {}
        """By full block, the request that computed it."""
        self._loaded: dict[str, str] = {}
        self._resumed: dict[str, str] = {}
        """By request, what its latest work went on from, unless that was its own last step."""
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
            self._story.tell(f"step {self._clock}: ", self._worked())
        except Unsupported:
            raise
        except _NotTaken as failure:
            raise failure.error from None
        except Exception as error:
            self._story.tell(f"step {self._clock}: ", [*self._worked(), "the engine raises"])
            death = Died("the engine core would die")
            death.log = Log(story=self._story.lines())
            raise death from error
        if log.stalled:
            log.stalled_in = next(map(self._phase, self._open()), "")
        log.reached = {"schedule": 1, "step": self._clock, **self._reached}
        if not all_hold(self._schedule, log):
            log.story = self._story.lines()
        return log

    def _make(self, move: Move) -> None:
        ask = self._asks.get(move.name)
        if move.ask:
            self._send(move.ask)
        elif move.verb == "step":
            for _ in range(move.count):
                self._step()
        elif move.verb == "wait" and ask:
            ends = {move.phase, "finished"}
            # If it has nothing to load, it is not waited for long. A handover follows a prefill.
            if move.phase == "loading" and not self._schedule.setup.handover:
                ends |= {"prefilling", "decoding", "finishing"}
            while self._phase(ask) not in ends and not self._log.stalled:
                self._step()
        elif move.verb.startswith("abort") and ask:
            self._abort(ask, mid_step=move.verb != "abort")
        elif move.verb.endswith("reset"):
            self._reset(force="force" in move.verb, fully="full" in move.verb)

    def _reset(self, *, force: bool, fully: bool) -> None:
        stepper, what = self._stepper, "cache and all that is offloaded" if fully else "cache"
        if fully and self._open():
            self._reached["full reset beside a request"] += 1
        if not (stepper.reset_fully(force) if fully else stepper.reset_cache(force)):
            self._story.tell(f"a reset of the {what} is asked for, and reports failure")
            return
        self._story.tell(f"the {what} are reset" if fully else "the cache is reset")
        self._reached["full reset" if fully else "cache reset"] += 1
        self._edges.befalls("full reset" if fully else "cache reset")
        self._owners.clear()
        if fully or not self._schedule.setup.transfers:
            self._model.forget()

    def _send(self, ask: Ask) -> None:
        names = {each.request_id or each.name for each in self._open()}
        fate = self._log.fates[ask.name] = Fate(id_in_use=(ask.request_id or ask.name) in names)
        self._asks[ask.name], self._progress = ask, self._clock
        self._story.tell(f"{ask.name} arrives")
        self._edges.befalls("arrival")
        try:
            self._stepper.add(ask)
        except Rejected as refusal:
            fate.refusal, fate.ended = str(refusal) or "refused", self._clock
        except Exception as error:
            raise _NotTaken(error) from None

    def _abort(self, ask: Ask, *, mid_step: bool) -> None:
        fate, phase = self._log.fates[ask.name], self._phase(ask)
        self._reached[f"abort while {phase}"] += 1
        if phase != "finished":
            self._edges.befalls("abort")
        fate.left_in = fate.left_in or phase
        if mid_step:
            self._story.tell(f"{ask.name} is aborted while {phase}, during the next step")
            self._step(ask)
        else:
            self._story.tell(f"{ask.name} is aborted while {phase}")
            self._stepper.abort(ask)
        fate.ended = self._clock if fate.ended is None else fate.ended

    def _step(self, aborted: Ask | None = None) -> None:
        self._clock += 1
        stepper, busy = self._stepper, bool(self._open())
        outputs = stepper.step_and_abort(aborted) if aborted else stepper.step()
        words = self._worked()
        before, self._preempted = self._preempted, stepper.preempted()
        for name in sorted(self._preempted - before):
            self._note(name, "preemption")
            self._edges.befalls("preemption", name)
            words.append(f"{name} is preempted")
        self._edges.end_step()
        words += filter(None, map(self._note_output, outputs))
        if words:
            self._story.tell(f"step {self._clock}: ", words)
        if not busy and stepper.is_idle():
            self._progress = self._clock
        self._log.stalled |= self._clock - self._progress >= PATIENCE or self._clock > _MOST_STEPS

    def _worked(self) -> list[Part]:
        """What the worker has done since the last call, in its order."""
        batches, events = self._model.batches, self._model.events
        if not (batches or events):
            return []
        words: list[Part] = []
        for done in range(len(batches) + 1):
            words += (self._note_event(each) for each in events if each.batches == done)
            if batch := batches[done] if done < len(batches) else ():
                names = {each.ask.name for each in batch}
                if len(names) > 1:
                    self._reached["mixed step"] += 1
                for work in batch:
                    self._note_work(work, names)
                words += batch
        batches.clear()
        events.clear()
        return [each for each in words if each]

    def _note_event(self, event: Event) -> str:
        if event.name:
            self._note(event.name, event.state)
        else:
            self._reached[event.state] += 1
        if event.state == "spoilt drafts":
            self._log.spoilt_drafts = self._log.spoilt_drafts or event.words
        if event.state in ("load", "sync load"):
            self._loaded[event.name] = "a load"
        if event.layer and not self._log.misread:
            self._log.misread = Misread(event.words, event.layer, self._resumed[event.name])
        return event.words

    def _note_work(self, work: Work, names: set[str]) -> None:
        name, stop = work.ask.name, len(work.token_ids)
        if stop - work.drafted > CONTEXT:
            raise Impossible(f"{name} is run past the end of the context")
        fate = self._log.fates[name]
        if (completion := fate.completions.get(work.index)) is None:
            completion = fate.completions[work.index] = Completion()
        if stop > completion.computed:
            completion.computed, self._progress = stop, self._clock
        fate.last_run = self._clock
        if others := names.difference(fate.beside, [name]):
            fate.beside = sorted([*fate.beside, *others])
        last, self._latest[name, work.index] = self._latest.get((name, work.index)), work
        is_hit = work.start and (last is None or name in self._preempted)
        self._resumed[name] = self._loaded.pop(name, "a cache hit" if is_hit else "")
        if work.start and last is None:
            self._note(name, "cache hit")
            if work.start % self._schedule.setup.block_size:
                self._note(name, "partial hit")
        if stop < len(work.ask.prompt):
            self._note(name, "chunked prefill")
        if last and last.drafted and work.start >= len(last.token_ids) - last.drafted:
            whole = work.start == len(last.token_ids)
            self._note(name, "accepted draft" if whole else "rejected draft")
        for state in self._edges.of_work(work, last, names):
            self._note(name, state)
        self._note_evictions(work)

    def _note_evictions(self, work: Work) -> None:
        """As far as the last layer's blocks show them."""
        layer, name = self._model.layers[-1], work.ask.name
        size = self._model.block_sizes.get(layer.name, self._schedule.setup.block_size)
        for slot in work.slots_in(layer)[work.start : len(work.token_ids)]:
            if slot is None:
                continue
            block, place = divmod(slot, size)
            if place == 0 and self._owners.pop(block, name) != name:
                self._note(name, "eviction")
            if place == size - 1:
                self._owners[block] = name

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
        if ask.name in self._stepper.loading():
            return "loading"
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


class _NotTaken(BaseException):
    """The front end raised, which fails a request and kills no core."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _reaches(work: Work, end: int, model: OracleModel) -> bool:
    """Whether it computed the right tokens up to there. Drafts may be wrong."""
    right = work.ask.prompt + right_answer(work.ask).tokens
    first = len(work.ask.prompt)
    return len(work.token_ids) >= end and model.spell(work.token_ids[first:end]) == right[first:end]
