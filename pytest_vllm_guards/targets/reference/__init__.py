"""The `reference` target: a small numpy engine that meets every requirement.

It is built like a real one, so that the kit's tests can plant real faults in it:

    api -> inputs -> wire -> scheduler (batcher, cache, grammar, worker, sampler) -> detokenizer

Stepped by hand, it has the oracle for a worker, and can have more parts: layouts, an encoder,
offloading, and a handover between two engines.
"""

from .target import ReferenceTarget

__all__ = ["ReferenceTarget"]
