"""The parts of vLLM's runner that need a device. Each hands its work to the worker, or has none."""

from __future__ import annotations

import functools
from typing import Any, Protocol

import torch

from ...compat import release
from .fit import Part

_HIDDEN = torch.zeros(1, 1)


class Device(Protocol):
    """What the runner would have its kernels do, in the order in which it asks for it."""

    def arrive(self, new: Any) -> None: ...
    def move_states_in(self) -> None: ...
    def encode(self, inputs: Any) -> None: ...
    def forward(self) -> None: ...
    def sample(self) -> list[list[int]]: ...
    def move_states_back(self) -> None: ...
    def draft(self) -> None: ...


class StateStandIn(release.module("v1.worker.gpu.model_states.interface").ModelState):  # type: ignore[misc]
    def __init__(self, device: Device) -> None:
        self._device, self.supports_mm_inputs = device, False

    def add_request(self, req_index: int, new_req_data: Any) -> None:
        self._device.arrive(new_req_data)

    def preprocess_state(self, batch: Any, tables: Any, cache: Any, computed: Any) -> None:
        self._device.move_states_in()

    def postprocess_state(self, seats: Any, sampled: Any, computed: Any) -> None:
        self._device.move_states_back()

    def prepare_inputs_embeds(self, scheduled_encoder_inputs: Any, *_: Any) -> None:
        self._device.encode(scheduled_encoder_inputs)

    def prepare_inputs(self, *_: Any) -> dict[str, Any]:
        return {}

    def prepare_attn(self, *_: Any, **__: Any) -> None:
        return None


StateStandIn.__abstractmethods__ = frozenset()


class ModelStandIn:
    compute_logits = None

    def __init__(self, device: Device) -> None:
        self._device = device

    def __call__(self, **_: Any) -> torch.Tensor:
        self._device.forward()
        return _HIDDEN


def nothing(*_: Any, **__: Any) -> None:
    return None


class SamplerStandIn:
    """No request of these schedules has a parameter for it."""

    add_request = remove_request = apply_staged_writes = nothing
    penalties_state = Part(output_bin_counts=None)
    sampling_states = Part(
        **dict.fromkeys(("temperature", "draft_temperature", "seeds"), Part(gpu=None))
    )

    def compute_prompt_logprobs(self, *_: Any) -> dict[str, Any]:
        return {}

    compute_prompt_token_id_logprobs = compute_prompt_logprobs


class SpeculatorStandIn:
    add_request = on_requests_finished = nothing
    supports_mm_inputs = False

    def __init__(self, device: Device) -> None:
        self._device = device

    def propose(self, *_: Any, **__: Any) -> torch.Tensor:
        """The worker keeps the drafts themselves."""
        self._device.draft()
        return tensor_of(-1)[None]


class OutputStandIn(release.module("v1.outputs").AsyncModelRunnerOutput):  # type: ignore[misc]
    """In place of `AsyncOutput`, which copies from the device."""

    wait_for_stream = nothing

    def __init__(self, *, model_runner_output: Any, sampler_output: Any, **more: Any) -> None:
        self._output, self._take = model_runner_output, more["take_kv_transfer_results"]
        self._output.sampled_token_ids = sampler_output.sampled_token_ids

    def get_kv_connector_output(self) -> Any:
        return self._output.kv_connector_output

    def get_output(self) -> Any:
        if self._take:
            self._take(self._output)
        return self._output


@functools.lru_cache(1024)
def tensor_of(*values: int) -> torch.Tensor:
    return torch.tensor(values)
