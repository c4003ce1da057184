"""Headless Chromium, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.requirements import require

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    program = require("chromium", "Chromium (chromium)")
    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=QUIET) as browser,
    ):
        yield browser


@contextmanager
def watched_page(browser):
    """A page on which a script's error, or a breach of the security policy, fails the test."""
    problems = []

    def note(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", note)
        yield page
    assert not problems


def figure(page, name):
    return page.locator("dl > div", has=page.get_by_text(name, exact=True)).locator("b")
