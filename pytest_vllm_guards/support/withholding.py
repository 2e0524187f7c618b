"""What may be shared of a launch command, an option or a URL.

Any text that the user gave may be a secret, whatever it is called. So only names and small numbers
are kept. The rest is withheld: replaced by `REDACTED`, and noted for `redaction.Censor`.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from .redaction import REDACTED, Argument, is_distinctive

_MOST_DIGITS = 7  # Enough for a port or a context of millions, and too few for a key.
_NUMBER = re.compile(r"[-+]?\d*([.,:]?\d)+(e-?\d+)?", re.ASCII)
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]{0,19}([-_.][A-Za-z0-9]{1,20})*")
_SHORT_FLAG = re.compile(r"-([a-z]{1,4}|[A-Z])")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.ASCII | re.DOTALL)
_PROGRAM = re.compile(r"[\w./+~][\w./+-]*")
_OPERATOR = re.compile(r"[();<>|&]+")
_VARIABLE = re.compile(r"\$\{?(\w+)")
_NAMING = re.compile(r"(?<![^\s?&,;])[-A-Za-z_]+(=(?=[^=])|: )")  # Of `name=value` or of a header.
_SEPARATORS = re.compile(r"""[\s=:,;&?@#'"`(){}\[\]]+""")


class Withholder:
    """Each method gives the form that may be shared, and adds the rest to `withheld`."""

    def __init__(self) -> None:
        self.withheld: set[Argument] = set()

    def command(self, text: str) -> str:
        """Of a shell command: the program, the names of flags and variables, and numbers."""
        lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            words = list(lexer)
        except ValueError:  # An open quote, which the shell allows in a comment.
            self._note_parts(text, "")
            return REDACTED
        shared, flag, at_start = [], "", True
        for word in words:
            if at_start and (assignment := _ASSIGNMENT.fullmatch(word)):
                name, value = assignment.groups()
                shared.append(f"{name}={self._text(value, name)}")
                # The next word may still belong to an expansion that this one has opened.
                at_start = "`" not in value and "${" not in value
            elif at_start and _PROGRAM.fullmatch(word):
                shared.append(word)
                at_start = False
            else:
                shared.append(self._argument(word, flag))
                at_start = False
            flag = _flag_in_force(word, flag)
        return " ".join(shared)

    def data(self, value: Any, name: str) -> Any:
        """Of a JSON value: its shape, the names of its fields, numbers, booleans and nulls."""
        if isinstance(value, Mapping):
            return {
                key if _is_name(key) else self._text(key, name): self.data(each, key)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.data(each, name) for each in value]
        if isinstance(value, str):
            return self._text(value, name)
        if type(value) is int and not _is_number(str(value)):
            return self._text(str(value), name)
        return value

    def url(self, text: str) -> str:
        """Of a URL with no user and no query: all but the parts of its path that may be a key."""
        parts = text.split("/")
        for place, part in enumerate(parts[3:], 3):
            if is_distinctive(part) and not (part.isalpha() and len(part) < 16):
                parts[place] = self._text(part, "")
        return "/".join(parts)

    def _argument(self, word: str, label: str) -> str:
        flag, equals, value = word.partition("=")
        if _OPERATOR.fullmatch(word) or word in ("-", "--"):
            return word
        if _SHORT_FLAG.fullmatch(flag) or (flag.startswith("--") and _is_name(flag[2:])):
            return flag + equals + self._text(value, flag)
        if _SHORT_FLAG.fullmatch(word[:2]):  # As in -pVALUE, unless the whole word is a value.
            if not _is_number(word[2:]):
                self._note(word, label)
            return word[:2] + self._text(word[2:], word[:2])
        return self._text(word, label)

    def _text(self, text: str, label: str) -> str:
        if not text or _is_number(text):
            return text
        self._note(text, label)
        return REDACTED

    def _note(self, text: str, label: str) -> None:
        """With its parts, because an engine may print just the key of `Bearer KEY`."""
        self.withheld.add(Argument(text, label))
        for name in _VARIABLE.findall(text):
            if value := os.environ.get(name, "").strip():
                self.withheld.add(Argument(value, label))
                self._note_parts(value, label)
        if text.endswith("$") or "$(" in text or "`" in text:
            self.withheld.add(Argument(None, label))
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(text), dict | list):
                self.data(parsed, label)
                return
        if len(text.split()) > 1:  # It may be a command itself, as after `sh -c`.
            with contextlib.suppress(ValueError):
                flag = ""
                for word in shlex.split(text):
                    if word != text and not word.endswith(":"):  # That is a header's name.
                        self._argument(word, flag)
                    flag = _flag_in_force(word, flag)
        self._note_parts(text, label)

    def _note_parts(self, text: str, label: str) -> None:
        if assignment := _ASSIGNMENT.fullmatch(text):
            label = assignment[1]
        parts = _SEPARATORS.split(_NAMING.sub(" ", text))
        if "://" in text:
            parts = [piece for each in parts for piece in each.split("/")]
            parts += list(map(unquote, parts))
        for part in parts:
            if part and not _is_number(part) and not (part[0] == "-" and _is_name(part[2:])):
                self.withheld.add(Argument(part, label))


def _flag_in_force(word: str, earlier: str) -> str:
    """The flag whose value the next word would be. One flag can take several."""
    if _OPERATOR.fullmatch(word):
        return ""
    return word.partition("=")[0] if word.startswith("-") else earlier


def _is_name(text: str) -> bool:
    """Words, in one case or in camel case. A random key has more digits, or more capitals."""
    few_capitals = text.isupper() or sum(map(str.isupper, text)) <= 3
    return bool(_NAME.fullmatch(text)) and few_capitals and sum(map(str.isdigit, text)) <= 2


def _is_number(text: str) -> bool:
    """A short one, or a round one, such as a size of 8589934592 bytes."""
    if len(text) <= 2 * _MOST_DIGITS + 2 and sum(map(str.isdigit, text)) <= _MOST_DIGITS:
        return bool(_NUMBER.fullmatch(text))
    if not re.fullmatch("[1-9][0-9]{0,99}", text):
        return False
    return len(text.rstrip("0")) <= 3 or len(f"{int(text):b}".rstrip("0")) <= 8
