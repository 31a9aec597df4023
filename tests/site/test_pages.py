"""Every built page keeps to itself, runs without errors and fits a phone."""

import pytest

import convref

pytestmark = pytest.mark.browser


def faults_of(page, address, paths):
    faults = []

    def guard(route):
        if route.request.url.startswith(address):
            route.continue_()
        else:
            faults.append(f"{page.url} requests {route.request.url}")
            route.abort()

    def on_console(message):
        if message.type == "error":
            faults.append(f"{page.url} logs {message.text} ({message.location['url']})")

    page.context.route("**/*", guard)
    page.on("console", on_console)
    page.on("pageerror", lambda error: faults.append(f"{page.url} throws {error}"))
    for path in paths:
        page.goto(address + path, wait_until="networkidle")
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            faults.append(f"{page.url} scrolls sideways")
    return faults


def test_every_page_is_sound(page, site, address):
    paths = [path.relative_to(site).as_posix() for path in sorted(site.rglob("*.html"))]
    widest = "course/explorer.html?view=im2col&size=9&padding=4"
    assert faults_of(page, address, [*paths, widest]) == []


def test_a_faulty_page_is_noticed(page, address):
    # The course's folder stands for the site, so the home page above it is outside.
    html = '<img src="../index.html"><hr width="900"><script>console.error("a"); b()</script>'
    page.route("**/faulty.html", lambda route: route.fulfill(body=html, content_type="text/html"))
    faults = faults_of(page, address + "course/", ["faulty.html"])
    assert {fault.split()[1] for fault in faults} == {"requests", "logs", "throws", "scrolls"}


@pytest.mark.parametrize(
    ("motion", "expected"), [("no-preference", [0, 1, 2, 0]), ("reduce", [0, 0, 0, 0])]
)
def test_an_animation_shows_one_step_at_a_time(page, motion, expected):
    page.emulate_media(reduced_motion=motion)
    neighbour = convref.draw((9,), (2,), animate=True)
    page.set_content(convref.draw((5,), (3,), animate=True) + neighbour)
    visible_at = """time => {
        for (const animation of document.getAnimations()) animation.currentTime = time;
        return [...document.querySelector("svg").querySelectorAll("[data-step]")]
            .filter(step => getComputedStyle(step).opacity > 0).map(step => +step.dataset.step);
    }"""
    seen = [page.evaluate(visible_at, time) for time in (300, 1300, 2300, 3300)]
    assert seen == [[step] for step in expected]
