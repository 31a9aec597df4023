"""A MkDocs hook that turns TeX into MathML, which browsers draw with no script or fetched font."""

import html
import re

from latex2mathml.converter import convert

# What the arithmatex extension leaves: \(...\) in a span, or \[...\] in a div.
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content, **_):
    return FORMULA.sub(mathml, content)


def mathml(formula):
    tag, tex = formula.groups()
    maths = convert(html.unescape(tex), display="block" if tag == "div" else "inline")
    return f'<{tag} class="maths">{maths}</{tag}>'
