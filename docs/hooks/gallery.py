"""A MkDocs hook that writes the gallery of mistakes from its source."""

import inspect
import re

from convref.testing.mistakes import THEMES, correct
from convref.testing.mistakes.mistake import mistakes_in

MARK = "<!-- the gallery -->"


def on_page_markdown(markdown, **_):
    return markdown.replace(MARK, gallery()) if MARK in markdown else markdown


def gallery():
    parts = []
    for theme in THEMES:
        title, summary = theme.__doc__.split(": ", 1)
        parts += [f"## {title}", sentence(summary), *map(entry, mistakes_in(theme))]
    parts += ["## The right convolution", fenced(inspect.getsource(correct))]
    return "\n\n".join(parts)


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
