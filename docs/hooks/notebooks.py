"""A MkDocs hook that writes each chapter as a Jupyter notebook, and links to it from the page.

It reads a page as the hooks before it leave it, so it comes after `source.py` and `ladder.py`.
"""

import base64
import io
import posixpath
import re
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path
from urllib.parse import urljoin

import nbformat
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

ROOT = Path(__file__).resolve().parents[2]
CHAPTER = re.compile(r"course/\d\d-[^/]+\.md")
FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r'^--8<-- "([^"]+)"$', re.MULTILINE)
BOX = re.compile(r'^(?:\?\?\?\+?|!!!) \w+ "(.*)"\n((?:\n*    .*)+)', re.MULTILINE)
# Code and maths come first, so that `f[i](x)` in them is not taken for a link.
LINK = re.compile(r"`[^`]*`|\$[^$]*\$|(!?)\[([^][]*)\]\((?!\w+:)([^)#\s]*)(#[^)\s]*)?\)")
STARTERS = "docs/course/exercises/"
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
FOLDED = {"jupyter": {"source_hidden": True}}

HOW_TO_RUN = """\
*Run the cells in order, in the environment where you installed convref. The folded ones set up and
draw the pictures. For the exercise, edit the `%%writefile` cell and run it, which saves the starter
beside this notebook. Then run the `%convref` cell, which is the command.*"""

SETUP = '''\
# Set up: run this first.
import contextlib, io, shlex, subprocess, sys

from IPython.core.magic import register_cell_magic, register_line_magic
from IPython.display import HTML


@register_cell_magic("picture")
def _picture(line, code):
    """Show what the cell prints as HTML."""
    style = """<style>
    .photos, .plots { display: flex; flex-wrap: wrap; gap: 1em; text-align: center }
    .photos > *, .photos img, .plots > * { width: 180px } .plots.wide > * { width: 360px }
    .plots text { fill: currentColor; font-size: 13px; text-anchor: middle }
    .plots :is(.axis, .curve, .slope) { fill: none; stroke: grey }
    .plots .curve { stroke: #3b82f6; stroke-width: 2 }
    .plots .slope { stroke: #d9730d; stroke-width: 2; stroke-dasharray: 4 3 }
    </style>"""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, globals())
    return HTML(style + printed.getvalue())


@register_line_magic("convref")
def _convref(line):
    """Run the command with this notebook's Python, which need not be on the PATH."""
    command = [sys.executable, "-X", "utf8", "-m", "convref", *shlex.split(line)]
    run = subprocess.run(command, capture_output=True, encoding="utf-8")
    print(run.stderr + run.stdout, end="")'''


def on_page_markdown(markdown, page, config, files):
    if not CHAPTER.fullmatch(page.file.src_uri):
        return markdown
    title, _, body = markdown.partition("\n")
    cells = [new_markdown_cell(f"{title}\n\n{HOW_TO_RUN}"), new_code_cell(SETUP, metadata=FOLDED)]
    cells += command_after_starter(list(cells_of(body)))
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"  # and not a random one, so that a build can be repeated
        if cell.cell_type == "markdown" and not FENCE.search(cell.source):
            resolve_links(cell, files, config.site_url)
    notebook = nbformat.writes(new_notebook(cells=cells, metadata={"kernelspec": KERNEL}))
    uri = page.file.src_uri.removesuffix(".md") + ".ipynb"
    files.append(file := File.generated(config, uri, content=notebook))
    link = f'<a href="{file.url_relative_to(page.file)}" download>Download as a notebook</a>'
    return f'{title}\n\n<p class="notebook">{link}</p>\n{body}'


def cells_of(markdown):
    parts = FENCE.split(markdown)  # prose, then a fence's three groups, then prose again
    for at in range(0, len(parts), 4):
        for section in re.split(r"^(?=## )", parts[at], flags=re.MULTILINE):
            if section.strip():
                yield new_markdown_cell(BOX.sub(details, section).strip())
        if fence := parts[at + 1 : at + 4]:
            yield cell_of_fence(*fence)


def details(box):
    """Jupyter reads Markdown inside HTML only after a blank line."""
    question, answer = box[1], textwrap.dedent(box[2]).strip()
    if box[0].startswith("!!!"):
        return textwrap.indent(f"**{question}**\n\n{answer}", "> ", lambda _: True)
    return f"**{question}**\n\n<details><summary>Show</summary>\n\n{answer}\n\n</details>"


def cell_of_fence(language, options, code):
    options = dict(re.findall(r'(\w+)="([^"]*)"', options))
    is_starter = STARTERS in code and INCLUDE.fullmatch(code)
    code = INCLUDE.sub(lambda mark: (ROOT / mark[1]).read_text(encoding="utf-8").rstrip(), code)
    if is_starter:
        return new_code_cell(f"%%writefile {options['title']}\n{code}")
    if language == "sh" and re.fullmatch(r"convref check \w+\.py:.*", code):
        return new_code_cell(f"%{code}")
    if "html" in options:
        # A picture outside the page's session is fixed, and may need the clone, so draw it now.
        code = code if "session" in options else f"print({printed_by(code)!r})"
        return new_code_cell(f"%%picture\n{code}", metadata=FOLDED)
    if "exec" in options:
        return new_code_cell(code, metadata={} if "source" in options else FOLDED)
    title = f"`{options['title']}`\n\n" if "title" in options else ""
    return new_markdown_cell(f"{title}```{language}\n{code}\n```")


def printed_by(code):
    with chdir(ROOT), redirect_stdout(io.StringIO()) as printed:
        exec(code, {})
    return printed.getvalue()


def command_after_starter(cells):
    """A page may give the command first, but a notebook must write the file before it checks it."""
    starters = [cell for cell in cells if cell.source.startswith("%%writefile")]
    for command in [cell for cell in cells if cell.source.startswith("%convref")]:
        if not starters:
            raise PluginError(f"a chapter has no starter for {command.source}")
        if cells.index(command) < cells.index(starters[0]):
            cells.remove(command)
            cells.insert(cells.index(starters[0]) + 1, command)
    return cells


def resolve_links(cell, files, site_url):
    """A notebook travels alone. So attach its images, and link to the site or else name a page."""

    def resolve(link):
        is_image, label, target, anchor = link.groups()
        if not target:  # code, maths, or a heading of this chapter
            return link[0] if label is None else label
        file = files.get_file_from_path(posixpath.normpath(f"course/{target}"))
        if file is None:
            raise PluginError(f"a chapter links to {target}, which the site does not have")
        if is_image:
            name, content = posixpath.basename(target), base64.b64encode(file.content_bytes)
            cell.setdefault("attachments", {})[name] = {"image/png": content.decode()}
            return f"![{label}](attachment:{name})"
        if site_url:
            return f"[{label}]({urljoin(site_url, file.url)}{anchor or ''})"
        if CHAPTER.fullmatch(file.src_uri) or target.startswith("exercises/"):
            return label
        return f"{label} (`{file.url}` on the site)"

    cell.source = LINK.sub(resolve, cell.source)
