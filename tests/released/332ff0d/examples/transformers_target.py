"""A real model as a target: transformers and torch, on any device. From this folder:

    pytest --vllm-guards-target=transformers_target:TransformersTarget \
        --vllm-guards-only=unassigned --vllm-guards-option=device=cpu

Stock `generate` samples the model's padding rows. With the option mask=true it does not.
"""

from __future__ import annotations

from typing import Any

from pytest_vllm_guards.contract import (
    Capability,
    Config,
    Description,
    Rejected,
    Reply,
    Request,
    Target,
    Unsupported,
)

KNOWN = {"max_tokens", "temperature", "top_k", "top_p", "seed"}


class TransformersTarget(Target):
    def __init__(
        self, model: str = "EleutherAI/pythia-70m", device: str = "cpu", mask: bool = False
    ) -> None:
        self.name, self.device, self.mask = model, device, mask

    def start(self, config: Config) -> Description:
        import transformers

        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.name)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(self.name).to(self.device)
        head = self.model.get_output_embeddings()
        head.register_forward_hook(self.steer)
        vocab, added = self.tokenizer.get_vocab(), set(self.tokenizer.get_added_vocab().values())
        self.unassigned = sorted(set(range(head.out_features)) - set(vocab.values()))
        return Description(
            name="transformers",
            version=transformers.__version__,
            capabilities={Capability.TOKENS, Capability.TEXT, Capability.LOGITS},
            vocab_size=head.out_features,
            context_length=self.model.config.max_position_embeddings,
            unassigned=self.unassigned,
            added=sorted(added),
            characters={n: text for text, n in vocab.items() if len(text) == 1 and text.isascii()},
            ran={"model": self.name, "device": str(self.model.device)},
            code=["transformers"],
            configurable=False,
        )

    def steer(self, head: Any, inputs: Any, logits: Any) -> None:
        """A check's logits take the place of the model's, ahead of every processor."""
        if self.logits:
            logits.zero_()
            logits[..., list(self.logits)] = logits.new_tensor(list(self.logits.values()))

    def generate(self, request: Request) -> Reply:
        import torch

        params, self.logits = request.params, request.logits
        if unknown := set(params) - KNOWN:
            raise Unsupported(f"the example does not pass on {', '.join(sorted(unknown))}")
        prompt = request.prompt
        ids = self.tokenizer.encode(prompt) if isinstance(prompt, str) else list(prompt)
        sampling = {
            name: params[name] for name in ("temperature", "top_k", "top_p") if name in params
        }
        torch.manual_seed(params.get("seed", 0))
        try:
            output = self.model.generate(
                torch.tensor([ids], device=self.device),
                max_new_tokens=params.get("max_tokens", 16),
                suppress_tokens=self.unassigned if self.mask else None,
                **({} if params.get("temperature") == 0 else {"do_sample": True, **sampling}),
            )
        except ValueError as error:
            raise Rejected(str(error)) from error
        new = output[0, len(ids) :].tolist()
        return Reply(token_ids=new, text=self.tokenizer.decode(new), prompt_length=len(ids))
