"""Preload this to import vllm-ascend where its device library cannot be installed."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import torch

_ABSENT = ("torch_npu.", "triton.language.extra.cann.")


class MockedPackage(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes up `torch_npu`, Ascend's part of Triton, and any module below them."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if not f"{name}.".startswith(_ABSENT):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        mock = MagicMock(name=module.__name__)
        vars(module)["__getattr__"] = lambda name: getattr(mock, name)


sys.meta_path.append(MockedPackage())
torch.utils.rename_privateuse1_backend("npu")  # So that torch.device("npu") parses.
torch.npu = MagicMock(name="torch.npu")
torch.npu.is_available.return_value = False
sys.modules["torch.npu"] = torch.npu
torch.distributed.is_hccl_available = lambda: False
