"""What a release offers, as its users see it. Each folder of `released/` holds one's snapshot.

To record a new release, give it a folder with its `examples`, and a `described.py` with its
targets. Then, with that release installed: python tests/snapshot.py FOLDER ENGINE_PYTHON
"""

import collections
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import signatures

import pytest_vllm_guards

TESTS = Path(__file__).resolve().parent
RELEASES = sorted((TESTS / "released").iterdir())
TARGETS = ("reference", "described:Everything", "described:Bare")
PROFILES = ("core", "hardened")
_HOOKS = """
def pytest_configure(config):
    for name, hook in vars(config.hook).items():
        if name.startswith("pytest_vllm_guards"):
            print("hook", name, *hook.spec.argnames, f"first={hook.spec.opts['firstresult']}")
"""


def stored(release, name):
    return json.loads((release / f"{name}.json").read_text())


def output_of(*command, folder=None, path=()):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= {"COLUMNS": "500", "NO_COLOR": "1", "PYTHONPATH": os.pathsep.join(map(str, path))}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def plugin(folder):
    """Flags, ini keys, hooks and fixtures."""
    (folder / "conftest.py").write_text(_HOOKS)
    usage = output_of(sys.executable, "-m", "pytest", "--help", folder=folder)
    fixtures = output_of(sys.executable, "-m", "pytest", "--fixtures", folder=folder)
    flags = re.findall(r"(?m)^  (--vllm-guards-[\w-]+)(=?)", usage)
    keys = re.findall(r"(?m)^  (vllm_guards_\w+) \((\w+)\)", usage)
    hooks = re.findall(r"(?m)^hook (\w+) (.*)", usage)
    scopes = re.findall(r"(?m)^(guards_\w+)(?: \[(\w+) scope\])? --", fixtures)
    return {
        **{flag: ["takes a value" if equals else "is a switch"] for flag, equals in flags},
        **{key: [f"is a {kind}"] for key, kind in keys},
        **{hook: facts.split() for hook, facts in hooks},
        **{fixture: [f"has {scope or 'function'} scope"] for fixture, scope in scopes},
    }


def command():
    program = Path(sys.executable).with_name("vllm-guards")
    top = output_of(program, "--help")
    texts = {each: output_of(program, each, "-h") for each in re.findall(r"(?m)^    (\w+)", top)}
    return {f"vllm-guards {name}".strip(): _arguments(t) for name, t in {"": top, **texts}.items()}


def _arguments(text):
    usage = text.partition("\n")[0]
    flags = re.findall(r"(?:^  |, )(--?\w[\w-]*)", text, re.MULTILINE)
    choices = ",".join(re.findall(r"\{(.*?)\}", usage)).split(",")
    required = re.sub(r"\[.*?\]", "", usage)
    places = re.sub(r"-\S+ \S+", "", required.partition("vllm-guards ")[2]).split()
    return [
        *(f"takes {each}" for each in (*flags, *filter(None, choices))),
        *(f"needs {each}" for each in re.findall(r" (--?\w+)", required)),
        *(f"needs {each} as word {place}" for place, each in enumerate(places, 1)),
        *(f"takes {each} as word {place}" for place, each in enumerate(places, 1)),
        *(f"takes many {each}" for each in re.findall(r"\[(\w+) \.\.\.\]", usage)),
    ]


def workers(python):
    """The classes that can be imported only beside vLLM."""
    kit = Path(pytest_vllm_guards.__file__).parents[1]
    quiet = ("env", "VLLM_NO_USAGE_STATS=1", "DO_NOT_TRACK=1", "HF_HUB_OFFLINE=1")
    output = output_of(*quiet, python, signatures.__file__, *signatures.WORKERS, path=[kit])
    return json.loads(output.splitlines()[-1])


def checks(folder, release, target, profile):
    """Each as GUARD::ID."""
    flags = (f"--vllm-guards-target={target}", f"--vllm-guards-profile={profile}", "--co", "-q")
    output = output_of(sys.executable, "-m", "pytest", *flags, folder=folder, path=[release])
    return set(re.findall(r"(?m)^vllm-guards/(\S+)$", output))


def stored_checks(release, target, profile):
    content = stored(release, "checks")
    return {
        stem + ending
        for stem, endings in content[target].items()
        for ending in endings.split(" ")
        if stem.partition("::")[0] in content[profile]["guards"]
    }


def _folded(names):
    endings = collections.defaultdict(list)
    for name in sorted(names):
        stem, dot, ending = name.rpartition(".")
        endings[stem + dot or name].append(ending if dot else "")
    return {stem: " ".join(each) for stem, each in endings.items()}


def _lines(content):
    rows = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in content.items())
    return "{\n" + ",\n".join(rows) + "\n}\n"


def record(release, python, folder):
    ids = {each: _folded(checks(folder, release, each, PROFILES[-1])) for each in TARGETS}
    for profile in PROFILES:
        found = checks(folder, release, "reference", profile)
        ids[profile] = {"guards": sorted({each.partition("::")[0] for each in found})}
    (release / "checks.json").write_text(json.dumps(ids, indent=1) + "\n")
    (release / "names.json").write_text(_lines(signatures.public_names()))
    (release / "plugin.json").write_text(_lines(plugin(folder)))
    (release / "command.json").write_text(_lines(command()))
    (release / "workers.json").write_text(_lines(workers(python)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(sys.argv[1]).resolve(), sys.argv[2], Path(scratch))
