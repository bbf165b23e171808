"""Every relative link in the README and the docs leads to a file, and every #anchor to a heading."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.paths import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links_in(page):
    inline = [child for token in tokens_of(page) for child in token.children or []]
    return [token.attrGet("href") or token.attrGet("src") for token in inline if token.type in ("link_open", "image")]


def anchors_in(page):
    """As GitHub makes them: lower case, no punctuation, and hyphens for spaces."""
    tokens = tokens_of(page)
    headings = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(link, page):
    address = urlsplit(link)
    target = page.parent / unquote(address.path) if address.path else page
    if not target.exists():
        return False
    return not address.fragment or unquote(address.fragment) in anchors_in(target)


def broken_links_in(page):
    relative = [link for link in links_in(page) if not urlsplit(link).scheme]
    return [link for link in relative if not leads_somewhere(link, page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert broken_links_in(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("## Start, stop and `llm.yaml`\n\n```sh\n# a comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n[good](#top) [good](other.md#start-stop-and-llmyaml) [outside](https://example.com/none)\n"
        "[bad](#bottom) [bad](other.md#a-comment) ![bad](none.png)\n\n| Table |\n|---|\n| [bad](none.md) |\n"
    )

    assert broken_links_in(page) == ["#bottom", "other.md#a-comment", "none.png", "none.md"]
