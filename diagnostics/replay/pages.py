from dataclasses import replace
from decimal import Decimal
from typing import Any

from diagnostics.replay.api import ReplaySettings
from diagnostics.replay.comparison import Comparison, finished, replay
from diagnostics.replay.engine import latest
from diagnostics.replay.prediction import MOST_CALLS_FOR_A_PAGE, predict
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.storage.calls import from_micros
from holacache_client.rules.documents import Document
from holacache_client.rules.reasons import BYPASSES
from holacache_client.rules.settings import SHARING
from tenants.capabilities.services import tenant_catalog
from tenants.web import formats
from tenants.web.tables import Table, count, money, share
from tenants.workspaces.models import Workspace


def outcome_words(result: Comparison, period: str) -> str:
    if result.saving_usd is None:
        return f"There are no priced calls {period} to judge it by."
    saving = Decimal(result.saving_usd)
    effect = f"{'saved' if saving > 0 else 'cost'} {formats.dollars(abs(saving))} more" if saving else "cost the same"
    return f"It would have {effect} on {result.calls:,} call{'s' * (result.calls != 1)} {period}."


def caveats(result: Comparison) -> list[str]:
    hashes, counts = result.evidence["hashes"], result.evidence["counts"]
    judged = f"Evidence: segment hashes for {hashes:,} calls, and only counts and times for {counts:,}."
    notes = [f"{judged} {result.unjudged_calls:,} could not be judged, and stay as they were."] if result.calls else []
    return notes + [
        f"{BYPASSES[name].label}: {calls:,} calls would go uncached." for name, calls in result.bypassed.items()
    ]


def prediction_words(workspace: Workspace | None, document: Document) -> list[str]:
    result, selection = predict(workspace, document)
    since = f"since {formats.moment(from_micros(selection.start))}"
    if not result.calls:
        return [f"It changes no TTL, mode, minimum or sharing for any call {since}."]
    return [outcome_words(result, since), *caveats(result)]


class WhatIf(FilteredPage):
    section, title, template = "advice", "What if?", "diagnostics/replay/what_if.html"

    def context(self) -> dict[str, Any]:
        ttls = sorted({ttl for row in tenant_catalog().rows for ttl in row.ttl_seconds})
        choices = {
            ("mode", "Mode"): [(name, name.capitalize()) for name in ("automatic", "off", "disabled")],
            ("ttl_seconds", "TTL"): [(str(ttl), formats.duration(ttl)) for ttl in ttls],
            ("sharing", "Sharing"): [(name, f"One {name}") for name in SHARING],
            ("share_instructions", "Share instructions"): [("true", "Yes"), ("false", "No")],
        }
        given = self.request.GET
        context: dict[str, Any] = {
            "selects": [(name, label, given.get(name), options) for (name, label), options in choices.items()],
            "kept": [(name, given[name]) for name in ("workspace", "period", *self.filters) if name in given],
        }
        if not (settings := self.query(ReplaySettings)):
            return context
        selection = latest(replace(self.selection, findings={}), MOST_CALLS_FOR_A_PAGE)
        result = finished(replay(selection, settings, bool(given.get("assume_consent"))))
        is_cut = selection.start > self.selection.start
        period = f"since {formats.moment(from_micros(selection.start))}" if is_cut else self.period_words
        notes = caveats(result) + ["This page replays only the latest calls. POST /replays takes any number."] * is_cut
        return context | {"status": outcome_words(result, period), "notes": notes, "sides": _sides(result)}


def _sides(result: Comparison) -> Table:
    table, sides = Table("Actual beside replayed", ["Figure", "Actual", "Replayed"]), (result.actual, result.replayed)
    table.add("Input cost", *(money(side.input_cost_usd) for side in sides))
    table.add("Net savings", *(money(side.savings_usd) for side in sides))
    table.add("Cached share", *(share(side.cached_token_share) for side in sides))
    for name, label in (
        ("cache_read", "Tokens read"),
        ("cache_write", "Tokens written"),
        ("uncached", "Tokens uncached"),
    ):
        table.add(label, *(count(getattr(side.tokens, name)) for side in sides))
    return table
