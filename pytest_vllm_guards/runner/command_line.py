"""What the user typed, as against what pytest inherits from addopts or the environment."""

from __future__ import annotations

import argparse
import dataclasses

import pytest

# Options that choose or skip tests. A project's own are meant for its own tests.
_NARROWING = ("keyword", "markexpr", "deselect", "lf", "stepwise", "stepwise_skip")
_DRY_RUNS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
_OTHER_COMMANDS = ("help", "version", "markers", "cacheshow")


@dataclasses.dataclass(frozen=True)
class CommandLine:
    options: argparse.Namespace
    node_ids: list[str]
    paths: list[str]

    @property
    def narrows(self) -> bool:
        return bool(self.node_ids) or any(getattr(self.options, each, None) for each in _NARROWING)

    @property
    def runs_checks(self) -> bool:
        return not any(getattr(self.options, each, None) for each in _DRY_RUNS + _OTHER_COMMANDS)

    def drop_inherited(self, config: pytest.Config) -> None:
        for name in (*_NARROWING, *_DRY_RUNS, *_OTHER_COMMANDS):
            if hasattr(self.options, name):
                setattr(config.option, name, getattr(self.options, name))
