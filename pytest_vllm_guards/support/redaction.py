"""Takes a run's secrets out of what an engine says, in whichever spelling it repeats them."""

from __future__ import annotations

import base64
import html
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, quote_plus

API_KEY_VARIABLE = "VLLM_GUARDS_API_KEY"
REDACTED = "REDACTED"

_SHORTEST_KEY = 4  # Anything shorter would be found in ordinary words.
_WORD = 8  # A plain word that is shorter, such as "auto" or "error", turns up by chance.
_UNMISTAKABLE = 12  # From this length a value does not turn up by chance, even inside a word.
_MOST_VALUES = 20
# These tell where the engine failed. Their words come from its code, and not from its arguments.
_PLACE = re.compile(r'(File "[^"\n]{1,500}", line \d+,? in \S+|\[\w{1,80}\.py:\d+\])')
_WORD_START = r"(?<![A-Za-z0-9])|\\[nt]|%\w\w|\[[\d;]*m"  # Also after an escape or a colour.
_CUT = re.compile(r"( ?\.\.\. ?|…)")
_GAP = r"""[\s=:,'"\\\[(]{1,12}"""  # Between a name and its value, in a command, JSON or a repr.


class Argument(NamedTuple):
    """A value that the engine was given, and that may be a secret."""

    value: str | None
    """None if only the shell knows it, as with `$(cat FILE)`."""
    label: str
    """The flag or the name that it was given under, if any."""


class Censor:
    """`keys` are known to be secret. Most `arguments` are not, so ordinary words are spared."""

    def __init__(self, keys: Iterable[str] = (), arguments: Iterable[Argument] = ()) -> None:
        self._keys = set(keys)
        self._values: set[str] = set()
        echoes = set()
        for value, label in arguments:
            if value is None:
                echoes.add((label, r"""[^\s'",\\\])]+"""))
            elif not is_distinctive(value):
                echoes.add((label, rf"{re.escape(value)}(?!\w)"))
            elif not _is_on_disk(value):
                self._values.add(value)
        self._long = _spellings(each for each in self._values if len(each) >= _UNMISTAKABLE)
        short = _spellings(each for each in self._values if len(each) < _UNMISTAKABLE)
        self._cuttable = [it for it in _spellings(self._keys) + self._long if len(it) > _WORD]
        # Each pattern's first group is what leads up to the value, and stays.
        patterns = [
            f"({_lead(label)}){value}" for label, value in sorted(echoes) if label.strip("-")
        ]
        if short:
            words = "|".join(map(re.escape, short))
            patterns.insert(0, rf"({_WORD_START})(?:{words})(?!\w|\.py)")
        self._patterns = list(map(re.compile, patterns))

    def __bool__(self) -> bool:
        return bool(self._keys or self._values or self._patterns)

    def prose(self, text: str) -> str:
        """For output, tracebacks and messages."""
        parts = _PLACE.split(redacted(text, self._keys))
        parts[::2] = map(self._between_places, parts[::2])
        return "".join(parts)

    def part(self, name: str) -> str:
        """For a model or a class that the engine says it runs. Such a name is no secret."""
        public = name in self._values and name not in self._keys and "://" not in name
        return name if public else self.prose(name)

    def reply(self, text: str) -> str:
        """For a model's output, which checks judge: only what it cannot have said by chance."""
        for spelling in self._long:
            text = text.replace(spelling, REDACTED)
        return text

    def _between_places(self, text: str) -> str:
        text = self.reply(text)
        for _ in range(_MOST_VALUES):  # Each value of a flag is found once the one before it is.
            earlier = text
            for pattern in self._patterns:
                text = pattern.sub(rf"\1{REDACTED}", text)
            if text == earlier:
                break
        parts = _CUT.split(text)
        parts[::2] = map(self._without_stumps, parts[::2])
        return "".join(parts)

    def _without_stumps(self, text: str) -> str:
        """A message that was cut short can end, or go on, in the middle of a secret."""
        for secret in self._cuttable:
            start = text.rfind(secret[:_WORD])
            if start >= 0 and secret.startswith(text[start:]):
                text = text[:start] + REDACTED
            end = text.find(secret[-_WORD:]) + _WORD
            if end >= _WORD and secret.endswith(text[:end]):
                text = REDACTED + text[end:]
        return text


def redacted(text: str, keys: Iterable[str]) -> str:
    for spelling in _spellings(each for each in keys if len(each) >= _SHORTEST_KEY):
        text = text.replace(spelling, REDACTED)
    return text


def is_distinctive(value: str) -> bool:
    """Whether a text that holds it is likely to have it from the arguments."""
    return len(value) >= (_WORD if value.isalpha() else _SHORTEST_KEY)


def _is_on_disk(value: str) -> bool:
    """The name of a file or a program is no secret, and an error about it needs it."""
    return os.path.exists(value) or ("\0" not in value and shutil.which(value) is not None)


def _lead(label: str) -> str:
    """A pattern for what stands before an echoed value: `--api-key `, `'api_key': ['A', '`."""
    name = "[-_]".join(map(re.escape, re.split("[-_]", label.lstrip("-"))))
    earlier_values = f"(?:{_GAP}{REDACTED})*"
    if label.startswith("--") or not label.startswith("-"):
        return rf"(?<!\w){name}{earlier_values}{_GAP}"
    # A short flag may have no gap, and is also echoed by its long name: -hft as hf_token='...'.
    return rf"""(?<!\w)-{name}(?:{earlier_values}{_GAP})?|\w=\[?\\*['"]"""


def _spellings(values: Iterable[str]) -> list[str]:
    """The longest first. A message is often escaped twice: as a repr, and then as JSON."""
    found = set()
    for value in values:
        data = value.encode(errors="backslashreplace")
        found |= {quote(data), quote(data, safe=""), quote_plus(data), html.escape(value)}
        found |= {base64.b64encode(data).decode().rstrip("="), repr(data)[2:-1]}
        found |= {twice for once in _escaped(value) for twice in _escaped(once)}
    return sorted(found, key=lambda each: (-len(each), each))


def _escaped(value: str) -> set[str]:
    as_json = json.dumps(value)[1:-1]
    return {
        value,
        as_json,
        as_json.replace("/", "\\/"),
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        repr(value + '"')[1:-2],  # Beside a double quote, a single one is escaped.
        shlex.quote(value + " ")[1:-2],
    }
