import os
import shutil
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def chromium(require):
    found = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    path = require(found, "needs Chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@pytest.fixture
def problems():
    """Console errors and requests that left loopback. A test that expects one removes it."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(chromium, problems):
    def guard(route):
        if urlsplit(route.request.url).hostname in ("127.0.0.1", None):
            route.continue_()
        else:
            problems.append(f"left loopback: {route.request.url}")
            route.abort()

    with chromium.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.route(lambda url: not url.startswith("http://127.0.0.1:"), guard)
        page = context.new_page()
        page.on("console", lambda said: said.type == "error" and problems.append(f"{said.text} {said.location['url']}"))
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page


@pytest.fixture
def visit(page, board):
    """Opens the plugin inside TensorBoard with some page state, and returns its frame."""

    def visited(on=board, **state):
        keys = "".join(f"&p.pytorch_profiler.{key}={quote(str(value))}" for key, value in state.items())
        page.goto(f"{on.url}#pytorch_profiler{keys}")
        return page.frame_locator("iframe").first

    return visited
