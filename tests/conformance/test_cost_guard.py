"""VOC-1 on scripted clocks, so that no test depends on this machine's speed."""

import random

import pytest
from in_process import judgements

from pytest_vllm_guards.contract import Capability, Description, Reply, Target


class Clocked(Target):
    """Each request costs `base` seconds, `extra` more on the large vocabulary, and noise."""

    def __init__(self, base, extra, noise):
        self.base, self.extra, self.noise, self.now = base, extra, noise, 0.0

    def start(self, config):
        if (config.vocab_size or 0) > 10_000:
            self.base += self.extra
        self.random = random.Random(config.vocab_size)
        capabilities = {Capability.TEXT, Capability.VOCAB_COST, Capability.SEVERAL}
        return Description(
            name="clocked", version="1", capabilities=capabilities, vocab_size=config.vocab_size
        )

    def generate(self, request):
        self.now += self.base + self.random.random() * self.noise
        return Reply(text="a")

    def front_end_seconds(self):
        return self.now


@pytest.mark.parametrize(
    ("base", "extra", "noise", "status", "words"),
    [
        (1e-3, 1e-4, 2e-4, "passed", ""),
        (1e-3, 1e-3, 2e-4, "failed", ""),
        (1e-3, 1.75e-3, 1e-2, "unsupported", "too noisy"),
        (0, 0, 0, "unsupported", "does not move"),
    ],
)
def test_the_conclusion(base, extra, noise, status, words):
    ((_, judgement),) = judgements(lambda: Clocked(base, extra, noise), "VOC-1")
    assert judgement.status == status
    assert words in judgement.reason
