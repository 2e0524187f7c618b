"""What the user typed, as against what pytest inherits from addopts or the environment."""

from __future__ import annotations

import argparse
import dataclasses
import re

import pytest

from .catalogue import NODE_PREFIX

# Options that choose or skip tests. A project's own are meant for its own tests.
_NARROWING = ("keyword", "markexpr", "deselect", "lf", "stepwise", "stepwise_skip")
_DRY_RUNS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
_OTHER_COMMANDS = ("help", "version", "markers", "cacheshow")
# Below the root folder, pytest prints a node ID with the way up before it.
_NODE_ID = re.compile(rf"(?:\.\./)*({NODE_PREFIX}.*)", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class CommandLine:
    options: argparse.Namespace

    @property
    def node_ids(self) -> list[str]:
        return [found[1] for found in map(_NODE_ID.fullmatch, self.options.file_or_dir) if found]

    @property
    def paths(self) -> list[str]:
        return [each for each in self.options.file_or_dir if not _NODE_ID.fullmatch(each)]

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
