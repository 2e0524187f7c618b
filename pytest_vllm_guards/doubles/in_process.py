"""Real vLLM objects in the test's own process, which other tests go on using afterwards.

So, unlike the `vllm` target, this installs no platform and hides no device.
"""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..targets.vllm import plugins
from ..targets.vllm.compat import release
from ..targets.weightless import model


@contextlib.contextmanager
def input_processor(folder: Path) -> Iterator[Any]:
    """The installed `InputProcessor`, for a stand-in model that is written into `folder`."""
    release.module("plugins").load_general_plugins()  # A plugin may patch the processor.
    configs = release.module("config")
    plugins.register()
    try:
        path = shutil.move(model.write_model(model.ARCHITECTURE), folder)
        config = release.config_class()(
            model_config=configs.ModelConfig(
                model=str(path), enforce_eager=True, enable_prompt_embeds=True
            ),
            device_config=configs.DeviceConfig(device="cpu"),
        )
        processor = release.module("v1.engine.input_processor").InputProcessor(config)
        yield processor
        if shutdown := getattr(processor.renderer, "shutdown", None):
            shutdown()
    finally:
        release.module().ModelRegistry.models.pop(model.ARCHITECTURE, None)
