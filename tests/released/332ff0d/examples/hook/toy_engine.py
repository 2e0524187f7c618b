"""A toy engine that knows nothing of the kit. It stands for yours."""

from __future__ import annotations

from collections.abc import Sequence


class BadRequest(Exception):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field = field


class ToyEngine:
    def __init__(self, *, return_routing: bool) -> None:
        self.return_routing = return_routing

    def complete(
        self, prompt: Sequence[int], max_tokens: int, routing_start: int
    ) -> tuple[list[int], list[int] | None]:
        """Count on from the prompt. Each token is routed to the expert of its own number."""
        if not 0 <= routing_start <= len(prompt):
            raise BadRequest("routing_start", f"must be from 0 to {len(prompt)}")
        output = [(prompt[-1] + step) % 256 for step in range(1, max_tokens + 1)]
        routing = [*prompt, *output[:-1]][routing_start:]
        return output, routing if self.return_routing else None
