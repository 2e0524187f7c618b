"""Serves a tiny random model with Ollama: on loopback, with no cloud, and from a folder of its own.

pip install gguf && python examples/tiny_ollama.py FOLDER PORT [OLLAMA]
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

# So small a model gains nothing from more threads, and on a busy machine they wait for each other.
MODELFILE = "FROM ./tiny.gguf\nPARAMETER num_thread 1\n"


def environment(folder: Path, port: int) -> dict[str, str]:
    own = {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    return {**os.environ, **own, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}


def create(ollama: str, folder: Path) -> None:
    """That takes a server. It gets another port, so that no client sees it without its model."""
    folder.mkdir(parents=True, exist_ok=True)
    writer = Path(__file__).with_name("tiny_gguf.py")
    subprocess.run([sys.executable, writer, folder / "tiny.gguf"], check=True)
    (folder / "Modelfile").write_text(MODELFILE)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        env = environment(folder, spare.getsockname()[1])
    with subprocess.Popen([ollama, "serve"], env=env) as server:
        try:
            while subprocess.run([ollama, "list"], env=env, capture_output=True).returncode:
                if server.poll() is not None:
                    sys.exit(f"`{ollama} serve` exited with code {server.returncode}")
                time.sleep(0.2)
            command = [ollama, "create", "tiny", "-f", str(folder / "Modelfile")]
            subprocess.run(command, env=env, check=True)
        finally:
            server.terminate()


def serve(folder: str, port: str, ollama: str = "ollama") -> None:
    home = Path(folder).absolute()
    if not any(home.glob("models/manifests/*/library/tiny/latest")):
        create(ollama, home)
    os.execvpe(ollama, [ollama, "serve"], environment(home, int(port)))


if __name__ == "__main__":
    serve(*sys.argv[1:])
