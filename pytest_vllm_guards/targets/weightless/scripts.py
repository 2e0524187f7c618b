"""Tells the flags that a maintainer would type from those that only a stand-in needs."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Mapping
from typing import Any

from ...support.withholding import Withholder
from .server import flags


@dataclasses.dataclass(frozen=True)
class Arguments:
    """Of one start of an engine."""

    whole: Mapping[str, Any]
    users: Mapping[str, Any]
    defaults: Mapping[str, Any]
    """Of those with which the kit switches a feature on for its checks."""

    @property
    def switched(self) -> dict[str, Any]:
        usual = {name: self.users.get(name, each) for name, each in self.defaults.items()}
        return {k: v for k, v in self.whole.items() if k in usual and v not in (None, usual[k])}

    def of_a_server(self, form: str) -> dict[str, Any]:
        """For the form "default", without what the kit has switched on."""
        off = self.switched if form == "default" else {}
        return {**self.whole, **{name: self.users.get(name) for name in off}}

    def typed(self, *, negatable: bool) -> dict[str, Any]:
        """For `Access`. Any text that the user gave may be a secret."""
        users = {k: v for k, v in self.users.items() if k not in self.switched}
        return {
            "flags": typed(Withholder().data(users, ""), negatable=negatable),
            "switches": typed(self.switched, negatable=negatable),
        }


def typed(arguments: Mapping[str, Any], *, negatable: bool) -> list[str]:
    words = (shlex.join(flags(dict([each]), negatable=negatable)) for each in arguments.items())
    return list(filter(None, words))
