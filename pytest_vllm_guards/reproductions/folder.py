"""The folder of reproductions. A file is replaced only if it is still as the kit wrote it."""

from __future__ import annotations

import hashlib
import tempfile
from pathlib import Path

from ..errors import GuardsError
from ..support.files import write_atomically

_SEALS = {".py": "# pytest-vllm-guards {}\n", ".md": "<!-- pytest-vllm-guards {} -->\n"}


def prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        why = "it is not a folder" if folder.is_file() else error.strerror
        raise GuardsError(f"--vllm-guards-repro: cannot write to {folder}: {why}") from None


def write(path: Path, text: str) -> bool:
    """False if the name is taken by a file of the user's."""
    if path.is_symlink() or (path.exists() and not _is_ours(path)):
        return False
    write_atomically(path, _sealed(text.encode(), path.suffix))
    return True


def _is_ours(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    return content == _sealed(b"".join(content.splitlines(keepends=True)[:-1]), path.suffix)


def _sealed(content: bytes, suffix: str) -> bytes:
    return content + _SEALS[suffix].format(hashlib.sha256(content).hexdigest()[:16]).encode()
