"""Opens the built site in Chromium. `make test-site` builds it first."""

import os
import shutil
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

SUB_PATH = "/some/folder"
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


@contextmanager
def serving(handler, folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def address(site):
    with serving(SimpleHTTPRequestHandler, site) as origin:
        yield origin + "/"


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


class PlainHost(SimpleHTTPRequestHandler):
    """The least that a static host does: a sub-path, and no type for what it has not heard of."""

    def translate_path(self, path):
        return super().translate_path(path.removeprefix(SUB_PATH)) if SUB_PATH in path else ""

    def guess_type(self, path):
        is_known = path.endswith((".html", ".css", ".js", ".png", ".svg"))
        return super().guess_type(path) if is_known else "application/octet-stream"


@pytest.fixture(scope="session")
def hosted(site):
    with serving(PlainHost, site) as origin:
        yield origin + SUB_PATH + "/"


@pytest.fixture
def student(browser, hosted):
    """A page that must neither throw nor ask another host for anything."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda request: faults.append(request.url))
        yield context.new_page()
    assert [each for each in faults if not str(each).startswith((hosted, "data:", "file:"))] == []
