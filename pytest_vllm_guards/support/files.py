"""Writes the user's files."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from pathlib import Path

from ..errors import GuardsError


def check_writable(path: Path) -> None:
    """Find out now what would otherwise lose a whole run's results at its end."""
    if path.is_dir():
        raise GuardsError(f"cannot write {path}: it is a folder")
    folder = next(each for each in path.absolute().parents if each.exists())
    if not folder.is_dir() or not (os.access(folder, os.W_OK) or path.is_char_device()):
        raise GuardsError(f"cannot write {path}: {folder} is not a writable folder")


def write_atomically(path: Path, content: bytes) -> None:
    """Leave either the old file or the whole new one."""
    real = Path(os.path.realpath(path))
    draft = real.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        if path.exists() and not path.is_file():  # A device or a pipe cannot be replaced.
            path.write_bytes(content)
            return
        real.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        raise GuardsError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
