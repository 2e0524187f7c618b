"""Engines that do as little as they can. Each claims all that the reference engine offers."""

import collections
import dataclasses

from pytest_vllm_guards.contract import STEPPED, Capability, Rejected, Reply, Request, Unsupported
from pytest_vllm_guards.execution.canaries import plain_request
from pytest_vllm_guards.simulation.schedules import stripped
from pytest_vllm_guards.targets.reference import ReferenceTarget


class Stub(ReferenceTarget):
    def __init__(self, how, field=""):
        self.how, self.field, self.batches = how, field, collections.Counter()

    def start(self, config):
        description = super().start(config)
        self.canary = plain_request(description)
        return description

    def generate_batch(self, requests):
        # Its empty tuples arrive as lists.
        arrived = [dataclasses.replace(each.unscripted, logits=each.logits) for each in requests]
        if arrived == [self.canary] and not requests[0].is_scripted:
            return super().generate_batch(requests)
        return getattr(self, self.how)(requests)

    def stepper(self, schedule):
        raise Unsupported("a stub is judged by its requests")

    def draw(self, generator, per_entry):
        raise Unsupported("a stub is judged by its requests")

    def hand_to_grammar(self, backend, token_ids):
        raise Unsupported("a stub is judged by its requests")

    def sound(self, requests):
        return super().generate_batch(requests)

    def refuses_everything(self, requests):
        return [Rejected(f"no {list(each.params)}") for each in requests]

    def answers_with_nothing(self, requests):
        return [Reply() for _ in requests]

    def stops_at_once(self, requests):
        return [Reply(token_ids=[], text="", finish_reason="stop") for _ in requests]

    def accepts_everything(self, requests):
        return self.sound([Request("hello", {"max_tokens": 2, "temperature": 0})] * len(requests))

    def serves_one_at_a_time(self, requests):
        return [self.sound([each])[0] for each in requests]

    def overlaps_at_the_third_try(self, requests):
        self.batches[repr(requests)] += 1
        late = self.batches[repr(requests)] >= 3
        return self.sound(requests) if late else self.serves_one_at_a_time(requests)

    def hides_its_output(self, requests):
        hidden = {"token_ids": None, "text": None, "output_length": 2}
        return [
            dataclasses.replace(each, **hidden) if isinstance(each, Reply) else each
            for each in self.sound(requests)
        ]

    def ignores_constraints_and_shows_no_text(self, requests):
        return [
            dataclasses.replace(each, text=None) if isinstance(each, Reply) else each
            for each in self.sound([without(each, "regex", "choice") for each in requests])
        ]

    def ignores(self, requests):
        return self.sound([without(each, self.field) for each in requests])

    def takes_little(self, requests):
        def too_much(params):
            seed, stop = params.get("seed"), params.get("stop")
            return (type(seed) is int and seed > 1000) or (type(stop) is list and len(stop) > 2)

        answers = zip(requests, self.sound(requests), strict=True)
        return [Rejected("too much") if too_much(each.params) else it for each, it in answers]

    def refuses(self, requests):
        refusal = Rejected(self.field, parameter=self.field)
        answers = zip(requests, self.sound(requests), strict=True)
        return [refusal if self.field in each.params else answer for each, answer in answers]


def without(request, *names):
    params = {name: value for name, value in request.params.items() if name not in names}
    return dataclasses.replace(request, params=params)


class IgnoringStepper(ReferenceTarget):
    """It declares every layout and transfer, and steps without these fields of the setup."""

    def __init__(self, *fields):
        self.fields = fields

    def stepper(self, schedule):
        setup = stripped(schedule.setup, self.fields)
        return super().stepper(dataclasses.replace(schedule, setup=setup))


class UnreadLayers(ReferenceTarget):
    """It manages each layer's blocks, and hands the oracle only those of full attention."""

    def stepped(self, model, cache):
        stepper = super().stepped(model, cache)
        stepper.scheduler.worker.run_drafter = lambda batch: None
        model.layers = [each for each in model.layers if each.name == "full"]
        return stepper


class Offering(ReferenceTarget):
    """It declares only these of the capabilities that are about stepping."""

    def __init__(self, names=()):
        self.left_out = {Capability.STEPPING, *STEPPED.values()} - set(map(Capability, names))

    def start(self, config):
        described = super().start(config)
        return dataclasses.replace(described, capabilities=described.capabilities - self.left_out)
