"""Decides which failures are replayed to learn their reach. A replay may cost a restart."""

from __future__ import annotations

from ..checks.judgement import Judgement
from ..contract import Config
from ..findings.failures import Failure
from ..reproductions.proof import Proof, Prover

_MOST_TRIES = 3


class Proofs:
    def __init__(self, prover: Prover) -> None:
        self._prover: Prover | None = prover
        self._made: list[tuple[Failure, Config, Proof]] = []

    def stop(self) -> None:
        """Make no more, as the run has been interrupted."""
        self._prover = None

    def of(self, failure: Failure, found: Judgement, config: Config) -> Proof | None:
        """None if the proof of another failure stands for this one's.

        A fault that no plain client has shown is tried again with other fields.
        """
        tries = 0
        for known, its_config, proof in self._made:
            same_harm = known.severity == failure.severity
            if not (same_harm and known.cause.explains(failure.cause)):
                continue
            if (known.check.id, known.cause) == (failure.check.id, failure.cause):
                return proof
            if failure.check.confirmed and not known.check.confirmed:
                continue
            is_best = proof.reach == "http" and proof.shown is not False
            if its_config.task == config.task:
                tries += _MOST_TRIES if known.cause.suspects == failure.cause.suspects else 1
            if is_best or tries >= _MOST_TRIES:
                return None if proof.shown or proof.source else proof
        if self._prover is None:
            return None
        self._made.append((failure, config, self._prover.prove(found, config)))
        return self._made[-1][2]
