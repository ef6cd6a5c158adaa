"""The manual's pages, as Markdown."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support import CHECKOUT

PAGES = [
    "README.md",
    "tests/README.md",
    *sorted(str(path.relative_to(CHECKOUT)) for path in CHECKOUT.glob("docs/**/*.md")),
]


class Block(NamedTuple):
    language: str
    text: str


def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((CHECKOUT / page).read_text())


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or []]


def blocks(page):
    """An indented block holds commands."""
    code = [token for token in _tokens(page) if token.type in ("fence", "code_block")]
    return [Block(token.info if token.type == "fence" else "sh", token.content) for token in code]


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [token.attrs[name] for token in _inline(page) for name in ("href", "src") if name in token.attrs]


def anchors(page):
    """As GitHub makes them."""
    tokens = _tokens(page)
    titles = [tokens[place + 1].content for place, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
