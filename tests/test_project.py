"""What the project's own files must agree on."""

import re

import tomlkit
from harness import ROOT


def test_every_package_is_listed_for_the_wheel():
    listed = tomlkit.parse((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([package, *file.parent.relative_to(ROOT / folder).parts])
        for package, folder in listed["package-dir"].items()
        for file in (ROOT / folder).rglob("*.py")
    }
    assert sorted(listed["packages"]) == sorted(found)


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = re.findall(r"(?m)^.*'\.\[test\]'.*$", (ROOT / "README.md").read_text())
    assert f"\n{command}" in (ROOT / ".ci" / "run").read_text()
