"""VOC-1 on scripted clocks, so that no test depends on this machine's speed."""

import random

import pytest
from harness import results

from pytest_vllm_guards.targets.reference import ReferenceTarget


class Clocked(ReferenceTarget):
    """Each request costs `base` seconds, `extra` more on the large vocabulary, and noise."""

    def __init__(self, base, extra, noise):
        self.base, self.extra, self.noise, self.now = base, extra, noise, 0.0

    def start(self, config):
        self.large = (config.vocab_size or 0) > 10_000
        self.random = random.Random(config.vocab_size)
        described = super().start(type(config)())
        return type(described)(**{**vars(described), "vocab_size": config.vocab_size})

    def generate(self, request):
        self.now += self.base + self.extra * self.large + self.random.random() * self.noise
        return super().generate(request)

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
    options = {"base": base, "extra": extra, "noise": noise}
    (result,) = results("test_cost_guard:Clocked", "VOC-1", options=options)
    assert result.status == status
    assert words in result.reason
