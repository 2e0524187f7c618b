import os
import shutil

import pytest
from playwright.sync_api import sync_playwright
from reports import STORED, command, saying
from unruly import HOSTILE

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "chromium is missing; .ci/run installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_runs_nothing_and_fetches_nothing(browser, tmp_path, width):
    file = tmp_path / "page.html"
    hostile = saying(f"{HOSTILE} <img src=x.png> {'w' * 500}", tmp_path / "hostile.json")
    assert command("render", STORED / "format-1/report.json", hostile, "-o", file).code == 0
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(file.as_uri())

    assert page.locator("#matrix .verdict").first.bounding_box()["y"] < 800
    page.locator("#matrix a").last.click()
    assert "<script>alert(1)</script>" in page.locator("#run-2 h1").inner_text()
    assert "<script>alert(1)</script>" in page.locator("#run-2 .finding > summary").inner_text()
    assert not page.locator("#run-2 .passes section").first.is_visible()
    folded = page.locator("#run-2 section > details:not([open]):has(dl)").first.element_handle()
    assert "repeat" not in folded.inner_text()
    folded.query_selector("summary").click()
    assert "repeat" in folded.inner_text()

    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script, img, iframe").count() == 0
    assert events == [file.as_uri()]
