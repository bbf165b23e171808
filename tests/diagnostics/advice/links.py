"""Checks advice against what its calls cost, and against the replay that each item links to."""

import html
import re
from decimal import Decimal
from urllib.parse import parse_qsl, urlsplit

from holacache_client.rules.settings import SETTINGS
from tenants.web import formats
from tests.diagnostics.fleets import replayed

_CARD = re.compile(r'<section class="card padded advice">.*?</section>', re.S)
_SAVING = re.compile(r'<span title="([\d.]+)">')
_LINK = re.compile(r'href="([^"]+)">See the replay')


def check_figures(organisation):
    """Refreshes the advice, checks every figure, and returns the items."""
    advice = organisation.owner.post("advice/refresh")
    items = advice["results"]
    assert Decimal(advice["saving_usd"]) <= Decimal(organisation.summary()["input_cost_usd"])

    viewer = organisation.member("viewer")
    cards = _CARD.findall(viewer.get("advice").text)
    for item, card in zip(items, cards, strict=True):
        assert _SAVING.search(card)[1] == item["saving_usd"]
        assert 0 < Decimal(item["saving_usd"]) <= Decimal(item["evidence"]["input_cost_usd"])
        link = _LINK.search(card)
        assert bool(link) == any(name in item["change"] for name in SETTINGS)
        if link:
            _check_link(organisation, viewer, item, urlsplit(html.unescape(link[1])))
    return items


def _check_link(organisation, viewer, item, url):
    query = dict(parse_qsl(url.query))
    assert f"would have saved {formats.dollars(item['saving_usd'])} more" in viewer.read(url.path, **query)

    # The page rounds, so the API gets the same question.
    settings = {name: item["change"][name] for name in query if name in SETTINGS}
    others = {name: True if value == "true" else value for name, value in query.items() if name not in SETTINGS}
    result = replayed(organisation, settings, **others)
    assert result["saving_usd"] == item["saving_usd"]
    assert result["actual"]["input_cost_usd"] == item["evidence"]["input_cost_usd"]
