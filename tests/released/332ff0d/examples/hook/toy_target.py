"""The toy engine as a target: it translates requests, replies and errors, and judges nothing."""

from __future__ import annotations

from toy_engine import BadRequest, ToyEngine

from pytest_vllm_guards.contract import (
    Capability,
    Config,
    Description,
    Rejected,
    Reply,
    Request,
    Target,
)

KIT_NAMES = {"routing_start": "routed_experts_prompt_start"}


class ToyTarget(Target):
    def start(self, config: Config) -> Description:
        self.engine = ToyEngine(return_routing=config.routing)
        capabilities = {Capability.TOKENS, Capability.OFFSETS, Capability.ROUTING}
        return Description(name="toy", version="1.0", capabilities=capabilities, vocab_size=256)

    def generate(self, request: Request) -> Reply:
        assert not isinstance(request.prompt, str)  # Capability.TEXT is not declared.
        try:
            output, routing = self.engine.complete(
                request.prompt,
                request.params["max_tokens"],
                request.params.get("routed_experts_prompt_start", 0),
            )
        except BadRequest as error:
            raise Rejected(str(error), parameter=KIT_NAMES[error.field]) from error
        return Reply(token_ids=output, prompt_length=len(request.prompt), routing=routing)
