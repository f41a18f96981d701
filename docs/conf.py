"""Sphinx's settings for the manual as a searchable site. Run by ``make site``."""

import re

from pygments.lexers.special import TextLexer

from periop import __version__

project = "periop"
release = __version__
extensions = ["myst_parser"]
myst_heading_anchors = 4
nitpicky = True
highlight_language = "text"
html_theme = "furo"
html_title = f"periop {release}"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_use_index = False
html_theme_options = {"top_of_page_buttons": []}

_LINK = re.compile(r"\[([^]]+)\]\(([\w/-]+)\.md\)")


def _menu(caption, text):
    entries = "\n".join(f"{title} <{page}>" for title, page in _LINK.findall(text))
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n" if entries else ""


def _add_menus(app, page, source):
    """The menu follows the two pages of contents, so that no page needs Sphinx's own markup."""
    if page == "index":
        source[0] += "".join(_menu(*part.split("\n", 1)) for part in source[0].split("\n## ")[1:])
    elif page == "models/README":
        source[0] += _menu("Models", source[0].replace("`", ""))


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", _add_menus)
