"""Two engines that share a host: one computes each prompt, and the other loads it and generates."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence

from ...contract.stepping import Ask, Output, Stepper
from .jobs import Job
from .offloading import Offloading
from .stepper import ReferenceStepper


class Sender(Offloading):
    """The prefiller's cache. It never loads."""

    def has(self, name: Hashable) -> bool:
        return name in self.published


class Receiver(Offloading):
    """The decoder's cache. It never stores."""

    def store(self, job: Job, name: Hashable, block: int) -> None:
        pass


class Handover(Stepper):
    def __init__(
        self, prefiller: ReferenceStepper, decoder: ReferenceStepper, sender: Sender
    ) -> None:
        self.prefiller, self.decoder, self.sender = prefiller, decoder, sender
        self.engines, self.model = (prefiller, decoder), decoder.model
        self.on_the_way: dict[str, tuple[Ask, Ask]] = {}
        """By name, each request that the decoder is yet to get, and the prefiller's part."""
        self.computed: set[str] = set()

    def add(self, ask: Ask) -> None:
        prompt = dataclasses.replace(ask, max_tokens=1, n=1)
        self.on_the_way[ask.name] = ask, prompt
        self.prefiller.add(prompt)

    def abort(self, ask: Ask) -> None:
        if ask.name in self.on_the_way:
            self.prefiller.abort(self.on_the_way.pop(ask.name)[1])
        else:
            self.decoder.abort(ask)

    def step(self) -> Sequence[Output]:
        self.computed.update(each.name for each in self.prefiller.step())
        storing = {each.job.request.name for each in self.sender.stores.values()}
        for name in [each for each in self.on_the_way if each in self.computed - storing]:
            self.decoder.add(self.on_the_way.pop(name)[0])
        return self.decoder.step()

    def is_idle(self) -> bool:
        return not self.on_the_way and all(each.is_idle() for each in self.engines)

    def held(self) -> str:
        held = {"prefiller": self.prefiller.held(), "decoder": self.decoder.held()}
        return " and ".join(f"{what} on the {who}" for who, what in held.items() if what)

    def preempted(self) -> set[str]:
        return self.prefiller.preempted() | self.decoder.preempted()

    def loading(self) -> set[str]:
        return self.decoder.loading()

    def reset_cache(self, force: bool) -> bool:
        return self.prefiller.reset_cache(force) and self.decoder.reset_cache(force)
