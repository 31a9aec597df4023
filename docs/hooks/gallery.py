"""A MkDocs hook that writes the gallery of mistakes from its source."""

import inspect
import re

from convref.testing.mistakes import THEMES, correct
from convref.testing.mistakes.mistake import mistakes_in

MARK = "<!-- the gallery -->"
CHAPTERS = {
    "indexing": ["01-sliding-window", "02-padding-stride-dilation"],
    "padding": ["02-padding-stride-dilation"],
    "channels": ["03-channels"],
    "gradients": ["04-gradients"],
    "tiles": ["08-cython", "09-numba"],
    "memory": ["03-channels", "06-floating-point"],
    "state": ["06-floating-point"],
    "precision": ["06-floating-point"],
    "narrow": ["12-fewer-bits"],
    "quantization": ["12-fewer-bits"],
    "activations": ["05-activations"],
}


def on_page_markdown(markdown, **_):
    return markdown.replace(MARK, gallery()) if MARK in markdown else markdown


def gallery():
    parts = []
    for theme in THEMES:
        title, summary = theme.__doc__.split(": ", 1)
        parts += [f"## {title}", f"{sentence(summary)} {taught_in(theme)}"]
        parts += map(entry, mistakes_in(theme))
    parts += ["## The right convolution", fenced(inspect.getsource(correct))]
    return "\n\n".join(parts)


def taught_in(theme):
    pages = CHAPTERS[theme.__name__.rpartition(".")[2]]
    links = [f"[chapter {int(page[:2])}](../course/{page}.md)" for page in pages]
    return f"The course teaches this in {' and '.join(links)}."


def entry(mistake):
    """Show the code without its decorator and docstring, and then the lesson."""
    source = inspect.getsource(mistake.culprit)
    code = re.sub(r' *""".*?"""\n+', "", source[source.index("\ndef ") :], count=1, flags=re.DOTALL)
    lesson = f"**{sentence(mistake.description)}.** {inspect.getdoc(mistake.culprit)}"
    return "\n\n".join([f"### {mistake.name}", fenced(code), lesson])


def sentence(clause):
    return clause[0].upper() + clause[1:]


def fenced(code):
    return f"```python\n{code.strip()}\n```"
