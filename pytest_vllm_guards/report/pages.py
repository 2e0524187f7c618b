"""Reports as one HTML page or as Markdown. No value can act as markup in a template."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from ..errors import GuardsError
from ..support.text import one_line
from .model import STATUSES, Report
from .view import View, details, labelled, remarks

_TEMPLATES = {".html": "page.html", ".htm": "page.html", ".md": "page.md", ".markdown": "page.md"}
_ACTIVE = re.compile(
    r"""[&<>*`|\\~$@\#]                         # Markup, and a table's cell.
      | (?<![^\W_])_ | _(?![^\W_])              # Emphasis, which cannot begin inside a word.
      | \[(?![\d'"-]) | \](?=[(\[:]) | ^\[      # A link, a footnote or a task, but not a list.
      | :(?=//|[a-z][\w+-]*:) | (?<=www)\.      # An address, or an emoji.
    """,
    re.IGNORECASE | re.VERBOSE,
)


class _Markdown(str):
    """Text that a filter has made safe already."""


def render(reports: Sequence[Report], ending: str) -> str:
    if (name := _TEMPLATES.get(ending.lower())) is None:
        raise GuardsError("the output's name must end in .html or .md")
    views = list(map(View, reports))
    guards = list(dict.fromkeys(guard for each in reports for guard in each.guards))
    page = template(Path(__file__).with_name(name))
    return page.render(views=views, guards=guards, statuses=STATUSES)


def template(file: Path) -> jinja2.Template:
    html = file.suffix == ".html"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(file.parent),
        autoescape=html,
        finalize=_visible if html else _prose,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": _code, "cell": _cell, "fenced": _fenced, "labelled": labelled}
    environment.globals |= {"details": details, "remarks": remarks}
    return environment.get_template(file.name)


def _visible(value: Any) -> Any:
    return one_line(value) if type(value) is str else value


def _prose(value: Any) -> str:
    """Each word that Markdown would act on goes into a code span."""
    if isinstance(value, _Markdown):
        return value
    words = one_line(str(value)).split(" ")
    return " ".join(_code(each) if _ACTIVE.search(each) else each for each in words)


def _cell(value: Any) -> str:
    """In a table, a bar ends the cell even inside a code span."""
    return _Markdown(_prose(value).replace("|", "\N{BROKEN BAR}"))


def _code(text: str) -> str:
    ticks = _more_backticks_than(text, 0)
    padding = " " if "`" in text or not text else ""
    return _Markdown(f"{ticks}{padding}{one_line(text)}{padding}{ticks}")


def _fenced(lines: Iterable[str]) -> str:
    text = "\n".join(map(one_line, lines))
    fence = _more_backticks_than(text, 2)
    return _Markdown(f"{fence}text\n{text}\n{fence}")


def _more_backticks_than(text: str, least: int) -> str:
    return "`" * (1 + max([least, *map(len, re.findall("`+", text))]))
