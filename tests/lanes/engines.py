"""The real engines, which `.ci/run` installs. A missing one fails its lane."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from harness import ROOT

from pytest_vllm_guards.isolation.launcher import linked_kit
from pytest_vllm_guards.targets.http.client import free_port

ENGINES = Path(os.environ.get("VLLM_GUARDS_ENGINES", ROOT / ".engines")).absolute()
SGLANG = "sglang-1.0.1"
NEWEST = "0.36.0"
MASKED = {"engine_args": {"logits_processors": ["mask_unassigned:MaskUnassigned"]}}
EXAMPLES = {"PYTHONPATH": str(ROOT / "examples")}
BASELINE = ROOT / "examples" / "ci" / "vllm-guards.toml"
GATE = f"--vllm-guards-baseline={BASELINE}"


def python_of(name):
    python = ENGINES / name / "bin" / "python"
    assert python.exists(), f"{python} is missing; .ci/run makes it"
    return python


def vllm(project, version, *args, **how):
    flag = f"--vllm-guards-python={python_of(f'vllm-{version}')}"
    run = project.guards("vllm", flag, *args, **how)
    assert run.code in (0, 1), run.output
    return run


def sglang(project, *args, **how):
    run = project.guards("sglang", f"--vllm-guards-python={python_of(SGLANG)}", *args, **how)
    assert run.code in (0, 1), run.output
    return run


def served_command(folder, engine):
    """A URL, and the command that serves this engine there. See served.py."""
    kit, port = linked_kit(folder), free_port()
    script, name = Path(__file__).with_name("served.py"), engine.partition("-")[0]
    words = ["env", f"PYTHONPATH={kit}", f"TMPDIR={folder}", python_of(engine), script, name]
    return f"http://127.0.0.1:{port}", shlex.join(map(str, [*words, port]))


def llama_command(folder, name):
    """llama.cpp's own server, `llama`, or that of llama-cpp-python, `llama-python`."""
    programs, port = ENGINES / name / "bin", free_port()
    assert programs.exists(), f"{programs} is missing; .ci/run makes it"
    model = folder / "tiny.gguf"
    subprocess.run([sys.executable, ROOT / "examples" / "tiny_gguf.py", model], check=True)
    own = name == "llama"
    server = [programs / "llama-server"] if own else [programs / "python", "-m", "llama_cpp.server"]
    words = [*server, "--model", model, "--host", "127.0.0.1", "--port", port]
    return f"http://127.0.0.1:{port}", shlex.join(map(str, words))


def llama(project, name, *args):
    url, command = llama_command(project.folder, name)
    options = {} if name == "llama" else {"vocab_size": 384}
    run = project.guards(url, f"--vllm-guards-launch={command}", *args, options=options)
    assert run.code in (0, 1), run.output
    return run


def ollama(project, *args):
    program, port = ENGINES / "ollama" / "bin" / "ollama", free_port()
    assert program.exists(), f"{program} is missing; .ci/run makes it"
    words = [sys.executable, ROOT / "examples" / "tiny_ollama.py", project.folder / "ollama"]
    command = shlex.join(map(str, [*words, port, program]))
    run = project.guards(f"http://127.0.0.1:{port}", f"--vllm-guards-launch={command}", *args)
    assert run.code in (0, 1), run.output
    return run


def fork(folder, version, *edits, package="vllm"):
    """A copy of a release with edits of (file, old, new), as an environment that selects it."""
    source = next((ENGINES / f"{package}-{version}").glob(f"lib/*/site-packages/{package}"))
    copy = shutil.copytree(source, folder / "fork" / package, copy_function=os.symlink)
    for name, old, new in edits:
        text = (copy / name).read_text()
        assert text.count(old) == 1, (name, old)
        (copy / name).unlink()
        (copy / name).write_text(text.replace(old, new))
    return {"PYTHONPATH": str(copy.parent)}
