"""Keeps an engine's words from acting on a terminal or a CI runner."""

from __future__ import annotations

import re
import reprlib

# GitHub's and Azure's older commands, and TeamCity's, act from anywhere in a line.
_COMMAND = re.compile(r"#(?=#\w*\[)")
# GitHub's newer ones, and Buildkite's headings, act from the start of a line.
_LEADING = re.compile(r"(\s*)(?=::|--- |\+\+\+ |~~~ |\^\^\^ )")


def one_line(text: str) -> str:
    """With control characters, line breaks and lone surrogates spelled out as escapes."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    if leading := _LEADING.match(text):
        text = f"{leading[1]}\\{text[leading.end() :]}"
    return _COMMAND.sub(r"\\x23", text) if "##" in text else text


def quoted(text: str) -> str:
    """Each line behind a bar, so that none begins with a CI runner's command."""
    return "\n".join(f"| {one_line(line)}" for line in text.expandtabs(4).splitlines())


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit * 3 // 4]} ... {text[-(limit // 4) :]}"


def brief(value: object, longest: int = 120) -> str:
    """Its `repr`, with long parts cut."""
    cutter = reprlib.Repr()
    cutter.maxlist = cutter.maxdict = 12
    cutter.maxstring = cutter.maxlong = longest
    text = cutter.repr(value)
    return (
        f"{text} ({len(value)} long)"
        if "..." in text and isinstance(value, list | dict | str)
        else text
    )
