"""A reader can see all of a page, copy its commands and find its options."""

import re

import pytest

pytestmark = pytest.mark.browser

LAPTOP = {"width": 1280, "height": 720}

CUT_OFF_CODE = """() => [...document.querySelectorAll("article pre > code")]
    .filter(code => code.scrollWidth > code.clientWidth)
    .map(code => code.textContent.slice(0, 40))"""
# Scrolls each wide table to its end. A row's name must stay, and leave room for the row.
TABLES_WITHOUT_NAMES = """() => [...document.querySelectorAll("article table")].filter(table => {
    const frame = table.closest(".md-typeset__scrollwrap");
    if (!frame || frame.scrollWidth <= frame.clientWidth) return false;
    frame.scrollLeft = frame.scrollWidth;
    const name = table.querySelector("td").getBoundingClientRect();
    return name.left < -1 || name.width > 0.55 * innerWidth;
}).map(table => table.querySelector("td").textContent)"""


def found_on_pages(page, site, address, script):
    found = {}
    for path in sorted(site.rglob("*.html")):
        name = path.relative_to(site).as_posix()
        page.goto(address + name)
        found[name] = page.evaluate(script)
    return {name: each for name, each in found.items() if each}


def test_no_code_is_cut_off_on_a_laptop(page, site, address):
    page.set_viewport_size(LAPTOP)
    assert found_on_pages(page, site, address, CUT_OFF_CODE) == {}


def test_wide_tables_keep_their_row_names_on_a_phone(page, site, address):
    assert found_on_pages(page, site, address, TABLES_WITHOUT_NAMES) == {}


def test_no_command_has_a_prompt(site):
    prompt = re.compile(r"^\$ ", re.MULTILINE)
    for path in site.rglob("*.html"):
        for code in re.findall(r"<pre\b.*?</pre>", path.read_text(encoding="utf-8"), re.DOTALL):
            assert not prompt.search(re.sub(r"<[^>]+>", "", code)), path.name


def test_the_copy_button_gives_commands_without_their_output(page, address):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(address + "how-to/check-c.html")
    page.locator("pre", has_text="cc -O2").first.get_by_title("Copy to clipboard").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert [line.split()[0] for line in copied.splitlines()] == ["cc", "convref"]


@pytest.mark.parametrize("option", ["--timeout", "timeout", "--kernel-layout", "max_terms="])
def test_search_finds_an_option(page, address, option):
    page.set_viewport_size(LAPTOP)
    page.goto(address + "index.html", wait_until="networkidle")
    page.get_by_role("textbox", name="Search").press_sequentially(option)
    page.locator(".md-search-result a[href*='how-to/check']").first.wait_for(timeout=10_000)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_benchmarks_plots_suit_the_theme_and_a_phone(page, address, theme):
    page.emulate_media(color_scheme=theme)
    page.goto(address + "reference/benchmarks.html")
    plots = page.locator("article img:visible").all()
    assert len(plots) == 3
    for plot in plots:
        source = plot.evaluate("image => image.src")
        assert source.split("#")[0].endswith(f"-{theme}.svg")
        svg = page.request.get(source).text()
        scale = plot.bounding_box()["width"] / float(re.search(r'viewBox="0 0 (\S+)', svg)[1])
        assert scale * min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg))) >= 11
