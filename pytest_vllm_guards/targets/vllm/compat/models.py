"""The engine's own Llama and LLaVA, made ready for the tiny models."""

from __future__ import annotations

import os
import sys
import types

from ....contract import Unsupported
from ...weightless import model, vision
from . import release

_VARIABLE = "GUARDS_TINY_MODEL"
_MODULES = {model.REAL_ARCHITECTURE: "llama", vision.ARCHITECTURE: "llava"}
_OF_PIXTRAL = ("PixtralVisionConfig", "PixtralHFEncoderInfo", "PixtralHFVisionModel")


def want(architecture: str) -> None:
    """In this process and in those that it starts."""
    os.environ[_VARIABLE] = architecture
    try:
        register_wanted()
    except ImportError as error:
        raise Unsupported(f"the engine's {architecture} cannot be imported: {error}") from None


def register_wanted() -> None:
    if not (architecture := os.environ.get(_VARIABLE)):
        return
    # LLaVA's module imports Pixtral's, and so torchvision, for a vision tower that is not used.
    if architecture == vision.ARCHITECTURE:
        pixtral = types.ModuleType(f"{release.package()}.model_executor.models.pixtral")
        vars(pixtral).update({name: type(name, (), {}) for name in _OF_PIXTRAL})
        sys.modules.setdefault(pixtral.__name__, pixtral)
    source = release.module(f"model_executor.models.{_MODULES[architecture]}")
    # As a class, not a name: the engine would inspect a name in a subprocess, at an import's cost.
    release.module().ModelRegistry.register_model(architecture, getattr(source, architecture))
