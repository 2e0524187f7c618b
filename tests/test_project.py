"""What the project's own files must agree on."""

import itertools
import re

import tomlkit
from harness import ROOT
from markdown_it import MarkdownIt

from pytest_vllm_guards.contract.requirements import EXACT, REQUIREMENTS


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


def test_the_manual_has_each_requirement_of_exact_with_its_source():
    for each in REQUIREMENTS.values():
        if each.guard in EXACT:
            name = f"**{each.id}**" if each.main else each.id
            page = (ROOT / "docs" / "exact" / f"{each.guard}.md").read_text()
            assert each.source
            assert f"| {name} | {each.text} | {each.source} |" in page


def links_and_anchors(page):
    """Where a page points, and the anchors that GitHub gives its headings."""
    links, anchors = [], set()
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    for before, block in itertools.pairwise(blocks):
        words = block.children or []
        links += [it.attrs[key] for it in words for key in ("href", "src") if key in it.attrs]
        if before.type == "heading_open":
            title = "".join(each.content for each in words).lower()
            anchors.add(re.sub(r"[^\w -]", "", title).replace(" ", "-"))
    return links, anchors


def test_every_relative_link_resolves():
    found = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
    pages = {each.resolve(): links_and_anchors(each) for each in found}
    assert sum(len(links) for links, _ in pages.values()) > 50
    broken = []
    for page, (links, _) in pages.items():
        for link in links:
            if "://" in link:
                continue
            path, _, anchor = link.partition("#")
            file = (page.parent / path).resolve() if path else page
            if not file.exists() or (anchor and file in pages and anchor not in pages[file][1]):
                broken.append(f"{page.name}: {link}")
    assert broken == []
