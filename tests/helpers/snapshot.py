"""What a release's docs offer its users. Each folder of `released/` holds what one release added.

To record a release, give it a folder with the examples that are new, and add its name to RELEASES.
Then, with that release installed: python tests/helpers/snapshot.py NAME
"""

import collections
import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import signatures

from pytest_vllm_guards.cli import main
from pytest_vllm_guards.contract.requirements import PROFILES

TESTS = Path(__file__).resolve().parents[1]
RELEASES = [TESTS / "released" / each for each in ("332ff0d", "4721eb1")]
EXAMPLES = RELEASES[0] / "examples"  # No later release has changed these programs.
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
    top = _help()
    texts = {each: _help(each) for each in re.findall(r"(?m)^    (\w+)", top)}
    return {f"vllm-guards {name}".strip(): _arguments(t) for name, t in {"": top, **texts}.items()}


def _help(*words):
    with (
        mock.patch.dict(os.environ, COLUMNS="500", NO_COLOR="1", PYTHON_COLORS="0"),
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.suppress(SystemExit),
    ):
        main([*words, "--help"])
    return output.getvalue()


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


def checks(folder, target, profile):
    """Each as GUARD::ID."""
    flags = (f"--vllm-guards-target={target}", f"--vllm-guards-profile={profile}", "--co", "-q")
    output = output_of(sys.executable, "-m", "pytest", *flags, folder=folder, path=RELEASES)
    return set(re.findall(r"(?m)^vllm-guards/(\S+)$", output))


def stored_checks(releases, target):
    return {
        stem + ending
        for release in releases
        for stem, endings in stored(release, "checks").get(target, {}).items()
        for ending in endings.split(" ")
    }


def stored_facts(releases, kind):
    """A later release's facts about a name take the place of an earlier one's."""
    return {name: facts for each in releases for name, facts in stored(each, kind).items()}


def _folded(names):
    endings = collections.defaultdict(list)
    for name in sorted(names):
        stem, dot, ending = name.rpartition(".")
        endings[stem + dot or name].append(ending if dot else "")
    return {stem: " ".join(each) for stem, each in endings.items()}


def _lines(content):
    rows = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in content.items())
    return "{\n" + ",\n".join(rows) + "\n}\n"


def record(release, folder):
    earlier = RELEASES[: RELEASES.index(release)]
    ids = {profile: {"guards": sorted(guards)} for profile, guards in PROFILES.items()}
    found = checks(folder, "reference", list(PROFILES)[-1])
    ids["reference"] = _folded(found - stored_checks(earlier, "reference"))
    (release / "checks.json").write_text(json.dumps(ids, indent=1) + "\n")
    kinds = {"names": signatures.public_names(), "plugin": plugin(folder), "command": command()}
    for kind, now in kinds.items():
        before = stored_facts(earlier, kind)
        added = {name: facts for name, facts in now.items() if before.get(name) != facts}
        (release / f"{kind}.json").write_text(_lines(added))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(TESTS / "released" / sys.argv[1], Path(scratch))
