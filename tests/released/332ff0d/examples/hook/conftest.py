"""Names a target for this project. From this folder: pytest --vllm-guards-target=toy"""

from __future__ import annotations


def pytest_vllm_guards_target(name: str) -> str | None:
    return "toy_target:ToyTarget" if name == "toy" else None
