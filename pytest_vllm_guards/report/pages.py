"""Reports as one HTML page or as Markdown. Every value is escaped on its way into a template."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from ..errors import GuardsError
from ..support.text import one_line
from .model import STATUSES, Report
from .view import View, details, guards_of

_TEMPLATES = {".html": "page.html", ".htm": "page.html", ".md": "page.md", ".markdown": "page.md"}
_ACTIVE = re.compile(
    r"""[&<>*`|\\~$@!\#]                        # Markup, and a table's cell.
      | (?<![^\W_])_ | _(?![^\W_])              # Emphasis, which cannot begin inside a word.
      | \[(?![\d'"-]) | \](?=[(\[]) | ^\[       # A link, a footnote or a task, but not a list.
      | :(?=//|[a-z][\w+-]*:) | (?<=www)\.      # An address, or an emoji.
    """,
    re.IGNORECASE | re.VERBOSE,
)


def render(reports: Sequence[Report], ending: str) -> str:
    if (name := _TEMPLATES.get(ending.lower())) is None:
        raise GuardsError("the output's name must end in .html or .md")
    views = list(map(View, reports))
    page = template(Path(__file__).with_name(name))
    return page.render(views=views, guards=guards_of(views), statuses=STATUSES, details=details)


def template(file: Path) -> jinja2.Template:
    html = file.suffix == ".html"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(file.parent),
        autoescape=html,
        finalize=_visible if html else _inert,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(file.name)


def _visible(value: Any) -> Any:
    return one_line(value) if type(value) is str else value


def _inert(value: Any) -> str:
    return _ACTIVE.sub(lambda match: f"&#{ord(match[0])};", one_line(str(value)))
