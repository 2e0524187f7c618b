"""What the kit's two workers share: the answers that one release or another needs to start."""

from __future__ import annotations

from typing import Any

import torch

from . import release


class DevicelessWorker(release.module("v1.worker.worker_base").WorkerBase):  # type: ignore[misc]
    has_cache = False
    """Whether to declare one small attention layer. Without any, prefill is never chunked."""

    def init_device(self) -> None:
        self.device = torch.device("cpu")
        self.config = release.config_of(self)
        # The engine core calls these as it shuts down, and they raise where there is no device.
        torch.accelerator.empty_cache = torch.accelerator.empty_host_cache = lambda: None

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def get_kv_cache_spec(self) -> dict[str, Any]:
        return {"layer": self._layer("FullAttentionSpec")} if self.has_cache else {}

    def get_kv_cache_layer_configs(self) -> dict[str, Any]:
        if not self.has_cache:
            return {}
        manager = release.module("model_executor.layers.attention.attention").FullAttentionManager
        return {"layer": manager.layer_config(self._layer("AttentionSpec"))}

    def _layer(self, kind: str) -> Any:
        spec = getattr(release.module("v1.kv_cache_interface"), kind)
        size = self.cache_config.block_size
        return spec(block_size=size, num_kv_heads=1, head_size=8, dtype=torch.float32)

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def determine_available_memory(self) -> int:
        return 2**21  # Room for every request of a batch, so none is preempted.

    def compile_or_warm_up_model(self) -> Any:
        kind = getattr(release.module("v1.worker.worker_base"), "CompilationTimes", None)
        return kind(0.0, 0.0) if kind else 0.0

    def reset_encoder_cache(self) -> None:
        pass

    def get_kv_connector_handshake_metadata(self) -> None:
        pass
