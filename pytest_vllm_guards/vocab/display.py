"""What `vllm-guards vocab` prints."""

from __future__ import annotations

from .ids import Ids, runs
from .vocabulary import Vocabulary


def as_data(vocabulary: Vocabulary) -> dict[str, object]:
    return {
        "size": vocabulary.size,
        "rows": vocabulary.rows,
        "special": runs(vocabulary.special),
        "unassigned": vocabulary.unassigned_ranges,
    }


def as_text(vocabulary: Vocabulary) -> str:
    lines = {
        "size": str(vocabulary.size),
        "assigned": str(len(vocabulary.assigned)),
        "special": _counted(vocabulary.special),
        "unassigned": _counted(vocabulary.unassigned),
    }
    if vocabulary.rows < vocabulary.size:
        lines["rows"] = f"{vocabulary.rows}: the model has no row for the IDs from there up"
    return "\n".join(f"{name:<12}{text}" for name, text in lines.items())


def _counted(ids: Ids, limit: int = 20) -> str:
    pairs = runs(ids)
    words = [str(first) if first == last else f"{first}-{last}" for first, last in pairs[:limit]]
    more = f" and {len(pairs) - limit} more ranges" if len(pairs) > limit else ""
    return f"{len(ids)}: {', '.join(words)}{more}" if pairs else "0"
