"""A report as a JSON file."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import msgspec

from ..errors import GuardsError
from ..support.files import write_atomically
from ..support.reading import check_format, naming, parse_json, read
from .model import FORMAT, Report

MAX_BYTES = 64 * 2**20


def write_report(report: Report, path: Path) -> None:
    text = json.dumps(_whole(msgspec.to_builtins(report)), indent=1)
    write_atomically(path, text.encode() + b"\n")


def read_report(path: Path) -> tuple[Report, bytes]:
    """With its bytes as the kit wrote them: with no byte order mark, and with plain line ends."""
    with naming(path):
        data = read(path, MAX_BYTES).replace(b"\r\n", b"\n")
        content = parse_json(data)
        check_format(content, FORMAT, "report")
        try:
            report = msgspec.convert(
                _whole(content) if b"\\ud" in data.lower() else content, Report
            )
        except msgspec.ValidationError as error:
            raise GuardsError(f"not a report: {error}") from None
    return report, data


def _whole(value: Any) -> Any:
    """With lone surrogates spelled out, because strict JSON readers refuse them."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_whole(key): _whole(each) for key, each in value.items()}
    return list(map(_whole, value)) if isinstance(value, list | tuple) else value


def schema() -> dict[str, Any]:
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, **msgspec.json.schema(Report)}


if __name__ == "__main__":
    Path(__file__).with_name("schema.json").write_text(json.dumps(schema(), indent=2) + "\n")
