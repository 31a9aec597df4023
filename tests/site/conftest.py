"""Opens the built site in Chromium. `make test-site` builds it first."""

import os
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def site():
    folder = Path(os.environ.get("CONVREF_SITE", Path(__file__).parents[2] / "site")).resolve()
    assert (folder / "course/explorer.html").exists(), "build the site first, with `make docs`"
    return folder


@pytest.fixture(scope="session")
def address(site):
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright  # only these tests need it installed

    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 375, "height": 800}) as context:
        yield context.new_page()
