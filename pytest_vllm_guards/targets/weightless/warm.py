"""Makes the process that imports an engine a quick one to fork."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib.metadata
import logging.config
from collections.abc import Iterator
from typing import Any
from unittest import mock


@contextlib.contextmanager
def importing() -> Iterator[None]:
    # An engine scans all installed packages for plugins many times in each start.
    importlib.metadata.entry_points = functools.cache(importlib.metadata.entry_points)  # type: ignore[assignment]
    logging.config.dictConfig = _configure_logging
    gc.disable()
    try:
        yield
    finally:
        # Otherwise every fork walks, and so copies, the whole imported heap.
        gc.freeze()
        gc.enable()


def _configure_logging(config: Any, configure: Any = logging.config.dictConfig) -> None:
    """Each start does this, and for each of some thousand loggers it clears the caches of all."""
    with mock.patch.object(logging.Manager, "_clear_cache", lambda manager: None):  # noqa: PT008
        configure(config)
    logging.root.setLevel(logging.root.level)
