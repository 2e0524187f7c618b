"""Names the statement that raised by its text, which stays the same when its line moves."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import warnings
from collections.abc import Iterator

from .scenario import Frame

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_QUOTED_OR_BRACKETED = re.compile(r"""(?<!\w)('[^']*'?|"[^"]*"?)|[\[({].*[\])}]|[\[({].*""")
_MOST_WORDS = 6
_LONGEST_STATEMENT = 200


def statement(frame: Frame, message: str) -> str:
    """From the engine's file if that is here, and otherwise from what the engine printed."""
    if whole := _from_the_file(frame):
        return whole
    # A traceback may show only `raise ValueError(`, and a line of a log shows no code at all.
    if not frame.source or frame.source.endswith("("):
        return f"{frame.source}{wording(message)}"
    return frame.source


def wording(message: str) -> str:
    """Its first words, without those that look like values."""
    words: list[str] = []
    for word in _QUOTED_OR_BRACKETED.sub(" ", message).split():
        if word.rstrip(".,:;").isalpha():
            words.append(word.rstrip(".,:;"))
        if len(words) == _MOST_WORDS or (word.endswith(":") and len(words) > 1):
            break
    return " ".join(words)


@functools.cache
def _from_the_file(frame: Frame) -> str:
    """Empty unless the file has the printed line: a server in a container has other files."""
    if not (frame.source and frame.path.endswith(".py") and os.path.isfile(frame.path)):
        return ""
    linecache.checkcache(frame.path)
    if linecache.getline(frame.path, frame.line).strip() != frame.source:
        return ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They would be about the engine's code.
            module = ast.parse("".join(linecache.getlines(frame.path)))
    except SyntaxError:  # The engine may have a newer Python than the kit.
        return ""
    holders = (it for it in ast.walk(module) if isinstance(it, _FUNCTIONS) and _holds(it, frame))
    scope: ast.AST = max(holders, key=lambda each: each.lineno, default=module)
    statements = list(_statements(scope))
    places = [n for n, (node, _) in enumerate(statements) if _holds(node, frame)]
    if not places:
        return ""
    node, text = statements[places[-1]]
    if len(text) > _LONGEST_STATEMENT and not isinstance(node, ast.Raise | ast.Assert):
        return frame.source  # Such as a call with many arguments, which each release adds to.
    earlier_twins = [each for _, each in statements[: places[-1]]].count(text)
    return f"{text} #{earlier_twins + 1}" if earlier_twins else text


def _holds(node: ast.stmt, frame: Frame) -> bool:
    return node.lineno <= frame.line <= (node.end_lineno or node.lineno)


def _statements(parent: ast.AST) -> Iterator[tuple[ast.stmt, str]]:
    """In the order of the file, each on one line with no comments. Of a block, only its head."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt):
            text = _head(node)
            # Only its condition tells one `raise ValueError(message)` from another.
            if isinstance(node, ast.Raise) and isinstance(parent, ast.If) and not _has_text(node):
                text = f"{_head(parent)} {text}"
            yield node, text
        if not isinstance(node, ast.expr):
            yield from _statements(node)


def _head(node: ast.stmt) -> str:
    if isinstance(node, ast.Assert) and not isinstance(node.test, ast.Constant):
        return f"assert {ast.unparse(node.test)}"  # Its message may come and go.
    return ast.unparse(node).strip().partition("\n")[0]


def _has_text(node: ast.AST) -> bool:
    return any(isinstance(it, ast.Constant) and isinstance(it.value, str) for it in ast.walk(node))
