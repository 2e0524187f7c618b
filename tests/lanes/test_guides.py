"""Runs the commands of each guide, in order, in a folder that holds only the examples.

A command ends with 0, or with the code that a comment `# exit N` behind it gives.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest
from engines import ENGINES
from harness import ROOT

GUIDES = ROOT / "docs" / "guides"
SLOW = {"plugin", "sglang"}  # .ci/plugins runs them.


def script(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S)
    assert blocks
    lines = []
    for command in re.findall(
        r"(?:.*<<'?EOF'?\n(?s:.*?)^EOF|(?:.*\\\n)*.+)$", "".join(blocks), re.M
    ):
        code = re.search(r"# exit (\d+)$", command)
        lines += [command, f"[ $? = {code[1] if code else 0} ] || exit 99"]
    return "\n".join(["set -x", *lines])


def follow(name, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / ".engines").symlink_to(ENGINES)
    path = [os.path.dirname(sys.executable), str(ENGINES / "llama" / "bin"), os.environ["PATH"]]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    done = subprocess.run(
        ["bash", "-c", script(GUIDES / f"{name}.md")],
        cwd=folder,
        env={**inherited, "PATH": os.pathsep.join(path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-6000:]
    return done.stdout


@pytest.mark.parametrize("name", sorted({each.stem for each in GUIDES.glob("*.md")} - SLOW))
def test_the_guide_works_as_written(name, tmp_path):
    output = follow(name, tmp_path)
    assert "vllm-guards" in output
    for shown in re.findall(r"(?ms)^```text\n(base.*?)^```", (GUIDES / f"{name}.md").read_text()):
        assert shown in output
