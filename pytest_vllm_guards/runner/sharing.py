"""A run's target, options and launch command: as given, as they may be shared, and back again."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ..errors import GuardsError
from ..support.redaction import API_KEY_VARIABLE, REDACTED, Censor
from ..support.withholding import Withholder
from ..targets.http.address import is_url

# The kit's own options that name a choice, a module or a model. A certificate is of no use without.
_PUBLIC_OPTIONS = frozenset(
    "dialect frontend harmless model package parsers platform preload tokenizer worker".split()
)


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The settings that can hold a secret."""

    target: str = ""
    launch: str = ""
    options: dict[str, Any] = dataclasses.field(default_factory=dict)

    def shared(self) -> Inputs:
        return self._through(Withholder())

    def censor(self) -> Censor:
        withholder = Withholder()
        self._through(withholder)
        variables = {API_KEY_VARIABLE, str(self.options.get("api_key_env", API_KEY_VARIABLE))}
        keys = {os.environ.get(each, "").strip() for each in variables} - {""}
        public = [value for name, value in self.options.items() if _is_public(name, value)]
        return Censor(keys, (each for each in withholder.withheld if each.value not in public))

    def restored(self, sources: Sequence[Inputs]) -> Inputs:
        """Each withheld value is taken from the first source whose own is shared in that form."""

        def value(what: str, given: Any, pick: Any) -> Any:
            if REDACTED not in json.dumps(given):
                return given
            for source in sources:
                if json.dumps(pick(source.shared())) == json.dumps(given):
                    return pick(source)
            raise GuardsError(
                f"{what} holds {REDACTED} in place of a value that was withheld, and that is not "
                "kept in this folder. Give the flag again, with the value"
            )

        return Inputs(
            value("--vllm-guards-target", self.target, lambda each: each.target),
            value("--vllm-guards-launch", self.launch, lambda each: each.launch),
            {
                name: value(f"the option {name}", given, lambda it, key=name: it.options.get(key))
                for name, given in self.options.items()
            },
        )

    def _through(self, withholder: Withholder) -> Inputs:
        return Inputs(
            withholder.url(self.target) if is_url(self.target) else self.target,
            withholder.command(self.launch),
            {
                name: value if _is_public(name, value) else withholder.data(value, name)
                for name, value in self.options.items()
            },
        )


def keep(inputs: Inputs, cache: Path) -> Path:
    """The file that holds them, for its owner alone. Runs with the same inputs share one."""
    content, folder = json.dumps(dataclasses.asdict(inputs)).encode(), cache / "vllm-guards"
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), (cache / ".gitignore").open("x") as ignored:
        ignored.write("*\n")
    for file in sorted(folder.glob("*.json")):
        with contextlib.suppress(OSError):  # Another user's.
            if file.read_bytes() == content:
                return file
    # The name is shared, so it is not made from the content: a digest would confirm a guess.
    file = folder / f"{secrets.token_hex(4)}.json"
    with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as private:
        private.write(content)
    return file


def kept(file: Path) -> Inputs:
    """Nothing where the file cannot be read, as on another machine or for another user."""
    try:
        return msgspec.convert(json.loads(file.read_bytes()), Inputs)
    except (OSError, ValueError):
        return Inputs()


def _is_public(name: str, value: Any) -> bool:
    if name == "api_key_env":  # Unless the key itself was given by mistake.
        return str(value) in os.environ
    names = value if isinstance(value, list) else [value]
    plain = all(isinstance(each, str) and not is_url(each) for each in names)
    return name in _PUBLIC_OPTIONS and plain
