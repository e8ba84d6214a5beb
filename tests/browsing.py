"""Opening the pages in a real browser."""

import shutil

import pytest

from tests.conftest import unavailable


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        unavailable("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


def opened(browser, path, width=1280):
    """The page, having checked that it loads nothing else and runs nothing of the user's."""
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for kind in ("dialog", "pageerror", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", str(event))))
    page.goto(path.as_uri())
    assert [each for each in events if not each.startswith("data:")] == [path.as_uri()]
    assert not page.locator("td b, td img").count()
    return page
