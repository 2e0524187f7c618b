import html.parser
import re

import pytest
from markdown_it import MarkdownIt
from reports import check, command, from_windows, saved, saying
from unruly import HOSTILE

from pytest_vllm_guards.report import model
from pytest_vllm_guards.report.storage import MAX_BYTES

CRASH = check("OFF-1.length", "crashed", sent="offset=3", got="crashed: Boom", repeat="pytest x")
NASTY = f"{HOSTILE}\n</pre></code>\n# big\n![i](x.png) <img src=x> &amp; www.example.com [1](y) ```"


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def rendered(ending, *files):
    output = files[0].with_name(f"page.{ending}")
    done = command("render", *files, "-o", output)
    assert done.code == 0, done.output
    source = output.read_text()
    assert_inert(source)
    if ending == "md":
        assert "&#" not in source
        source = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source)
    return Page(source)


def assert_inert(text):
    assert text.replace("\n", "").isprintable()
    assert not re.search(r"(?m)^\s*(::|--- )|##\[", text)


@pytest.mark.parametrize("ending", ["html", "md"])
def test_verdicts_come_first_and_then_each_failure_with_its_fix(tmp_path, ending):
    page = rendered(ending, saved(tmp_path / "r.json", CRASH, complete=False))
    wanted = ["incomplete", "offsets", "fail", "vocab_cost", "Every offset from 0", "offset=3"]
    wanted += ["crashed: Boom", "Allow", "pytest x", "What ran"]
    assert re.search(".*".join(wanted), page.text, re.S)
    assert not {"script", "link", "img"} & set(page.tags)


@pytest.mark.parametrize("ending", ["html", "md"])
def test_several_reports_make_a_matrix(tmp_path, ending):
    old = saved(tmp_path / "a.json", CRASH, target=model.TargetInfo(name="old", version="1"))
    new = saved(tmp_path / "b.json", guards=["offsets"])
    words = " ".join(rendered(ending, old, new).text.split())
    assert "old 1 fail pass pass pass toy 2 pass not run not run not run" in words


@pytest.mark.parametrize("ending", ["html", "md"])
def test_an_engines_text_stays_text_on_a_page(tmp_path, ending):
    plain, nasty = saying("plain", tmp_path / "a.json"), saying(NASTY, tmp_path / "b.json")
    expected, page = rendered(ending, plain, plain), rendered(ending, nasty, nasty)
    assert page.attributes == expected.attributes
    assert [it for it in page.tags if it != "code"] == [it for it in expected.tags if it != "code"]
    assert "<script>alert(1)</script> **bold** [x](javascript:y) | `z`" in page.text
    assert "<img src=x> &amp; www.example.com" in page.text


@pytest.mark.parametrize("ending", ["html", "md"])
def test_a_page_says_who_can_cause_a_finding_and_gives_no_stock_advice(tmp_path, ending):
    how = {"reach": "http_with_flags", "flags": ["--fast"], "serve": "toy serve --fast"}
    finding = model.Finding(
        id="a", severity="crash", confirmed=True, summary="n=2**31 kills", checks=[CRASH.id], **how
    )
    text = rendered(ending, saved(tmp_path / "r.json", CRASH, findings=[finding])).text
    assert "n=2**31 kills (any HTTP client, with --fast)" in text
    assert "toy serve --fast" in text
    assert "Allow offset" not in text


def test_an_engines_text_stays_text_from_the_run_to_the_diff(project):
    flags = ["--vllm-guards-only=offsets", "--vllm-guards-write-baseline=guards.toml", "-v", "-rA"]
    for some in (flags, flags[2:] + flags[:1]):
        run = project.guards("unruly:Unruly", *some, options={"how": "hostile"})
        assert_inert(run.output)
    assert "forged" in run.output
    assert_inert((project.folder / "guards.toml").read_text())
    old, nasty = saved(project.folder / "old.json"), saying(NASTY, project.folder / "b.json")
    for new in (project.report, nasty):
        page = project.folder / "diff.md"
        done = command("diff", old, new, "--all", "-o", page)
        assert_inert(done.output + page.read_text() + command("diff", old, new).output)
        shown = Page(MarkdownIt("commonmark").render(page.read_text()))
        assert {*shown.tags} <= {"h2", "h3", "ul", "li", "p", "strong", "code"}
    assert "alert(1)" in done.output
    assert "alert(1)" in shown.text


def test_a_report_saved_on_windows_reads_like_a_clean_one(tmp_path):
    file = saved(tmp_path / "r.json", CRASH)
    clean = rendered("html", file).text
    assert rendered("html", from_windows(file)).text == clean


def test_the_least_that_a_report_may_hold_is_enough(tmp_path):
    file = tmp_path / "r.json"
    file.write_text("""{"format": 1, "profile": "core", "complete": true,
        "kit": {"version": "1"}, "target": {"name": "mine", "version": "2"},
        "guards": {"offsets": {"verdict": "fail"}}, "checks": [{"id": "a", "guard": "offsets",
        "requirement": "OFF-1", "status": "failed", "outcome": "crashed"}]}""")
    assert "OFF-1" in rendered("html", file).text
    assert "OFF-1" in rendered("md", file).text


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[:-200], "truncated"),
        (lambda data: b"", "empty"),
        (lambda data: b"[]", "not a report"),
        (lambda data: b"\xff" + data, "not UTF-8"),
        (lambda data: data.replace(b'"format": 1', b'"format": 2'), "upgrade pytest-vllm-guards"),
        (lambda data: data.replace(b'"pass"', b'"fine"'), "Invalid enum value 'fine'"),
        (lambda data: b"[" * 100_000, "deeper than the limit of 64"),
        (lambda data: data + b" " * MAX_BYTES, "larger than the limit of 64 MiB"),
    ],
)
def test_a_bad_report_gets_one_line_and_leaves_the_old_page(tmp_path, spoil, words):
    file, page = saved(tmp_path / "r.json"), tmp_path / "page.html"
    file.write_bytes(spoil(file.read_bytes()))
    page.write_text("old")
    for done in (command("render", file, "-o", page), command("diff", file, file)):
        assert (done.code, done.output.count("\n")) == (2, 1)
        assert words in done.output
    assert page.read_text() == "old"


def test_the_output_must_be_a_page_and_no_input(tmp_path):
    file = saved(tmp_path / "r.md")
    assert "must end in .html or .md" in command("render", file, "-o", tmp_path / "a.pdf").output
    assert "would be lost" in command("render", file, "-o", file).output


@pytest.mark.parametrize(("digest", "words"), [("a", "the same"), ("b", "different")])
def test_diff_compares_the_engines_code(tmp_path, digest, words):
    def run(name, sha256):
        target = model.TargetInfo(name="toy", version="2", code=model.Code(sha256=sha256))
        return saved(tmp_path / name, target=target)

    assert f"code is {words}." in command("diff", run("old", "a"), run("new", digest)).output


@pytest.mark.parametrize("ending", ["html", "md"])
def test_a_check_of_an_unknown_guard_is_shown(tmp_path, ending):
    stray = model.CheckResult(
        id="NEW-1.a", guard="newer", requirement="NEW-1", status="failed", outcome="hung"
    )
    page = tmp_path / f"page.{ending}"
    assert command("render", saved(tmp_path / "r.json", stray), "-o", page).code == 0
    assert "NEW-1.a" in page.read_text()
    assert "newer" in page.read_text()
