"""Refuse a medium's embedding that has no rows. It gets no placeholder, and that is a 500."""

from vllm.exceptions import VLLMValidationError
from vllm.multimodal.parse import EmbeddingItems

from ..hooks import Original, wrap


def install() -> None:
    wrap(EmbeddingItems, "_validate_ndim", require_rows)


def require_rows(validate: Original, items: EmbeddingItems) -> None:
    validate(items)
    if any(each.numel() == 0 for each in items.data):
        raise VLLMValidationError(f"An embedding of {items.modality} needs at least one row.")
