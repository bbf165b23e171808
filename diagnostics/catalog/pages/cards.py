"""A card for each model that a workspace uses, and what an admin does from it."""

from collections import defaultdict
from typing import Any

from django.http import HttpResponse
from django.utils import timezone

from diagnostics.catalog.api.capabilities import ModelName
from diagnostics.catalog.services.deletion import delete_model_data, preview_deletion
from diagnostics.pricing.book import PriceBook
from diagnostics.storage.calls import from_micros
from diagnostics.storage.models.events import Series
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision, resolve
from holacache_client.rules.reasons import BYPASSES, LOSSES
from tenants.bundle.services import build_bundle
from tenants.web import formats
from tenants.web.base import Action, Page
from tenants.web.tables import OUTCOME_TONES

_CACHING = {
    "explicit": "On request",
    "implicit": "By itself",
    "both": "By itself, or on request",
    "none": "Cannot cache",
}


class Models(Page):
    section, title, template = "models", "Models", "diagnostics/catalog/models.html"

    def context(self) -> dict[str, Any]:
        bundle = build_bundle(self.workspace.id).bundle
        prices = PriceBook(self.tenant.id, bundle.catalog)
        in_use: dict[tuple[str, str], list[Series]] = defaultdict(list)
        for series in Series.objects.filter(workspace=self.workspace, last_time__isnull=False).order_by("-last_time"):
            in_use[series.provider, series.model].append(series)
        return {"cards": [self._card(bundle, prices, in_use[name]) for name in sorted(in_use)]}

    def _card(self, bundle: Bundle, prices: PriceBook, series: list[Series]) -> dict[str, Any]:
        last, now = series[0], timezone.now()
        provider, model = last.provider, last.model
        capability, decision = bundle.catalog.find(provider, model), resolve(bundle, provider, model, now=now)
        last_time = from_micros(last.last_time or 0)
        stored_price = prices.in_force(provider, model, last_time, None, None)
        broken = max(series, key=lambda each: each.last_reason_time or 0)
        named = {"workspace": self.workspace.slug, "provider": provider, "model": model}
        callers = [resolve(bundle, provider, model, now=now, agent=each.agent, seat=each.seat) for each in series]
        unconsented = [each for each in callers if not each.consent_ids]
        actions = {"Set caching": self.action("edit-model", **named)}
        if unconsented:
            needed = max(each.retention_seconds or 0 for each in unconsented)
            actions["Give consent"] = self.action("new-consent", **named, max_retention_seconds=needed or "any")
        if stored_price is None:
            actions["Add a price"] = self.action("new-price", provider=provider, model=model)
        return {
            "last": last,
            "last_time": last_time,
            "tone": OUTCOME_TONES.get(last.last_outcome or "", "plain"),
            "bypass": BYPASSES.get(last.last_bypass_reason or ""),
            "capability": capability,
            "caching": _CACHING.get(capability.caching if capability else "", "Not in the catalog"),
            "ttls": ", ".join(map(formats.duration, capability.ttl_seconds)) if capability else "",
            "mode": _mode_words(decision),
            "exceptions": [
                (each, _mode_words(each), self.url("why", **named, agent=each.agent, seat=each.seat))
                for each in callers
                if _mode_words(each) != _mode_words(decision)
            ],
            "cached": sum(each.emit_markers for each in callers),
            "callers": len(callers),
            "unconsented": len(unconsented),
            "retention_seconds": max(each.retention_seconds or 0 for each in callers),
            "rates": stored_price and stored_price.price.per_million,
            "loss": LOSSES.get(broken.last_reason or ""),
            "loss_time": broken.last_reason_time and from_micros(broken.last_reason_time),
            "prefix_tokens": next(
                (each.last_prefix_tokens for each in series if each.last_prefix_tokens is not None), None
            ),
            "overview_url": self.url("overview", **named),
            "why_url": self.url("why", **named),
            "actions": actions,
            "delete_url": self.action("delete-model", **named),
        }


def _mode_words(decision: Decision) -> str:
    mode, gate = decision.mode.capitalize(), decision.bypass_reason
    if gate:
        return mode if gate == decision.mode else f"{mode}, but {BYPASSES[gate].label.lower()}"
    return f"{mode}, {formats.duration(decision.ttl_seconds)}" if decision.ttl_seconds else mode


class DeleteModel(Action):
    section, title, submit, is_dangerous = "models", "Delete a model's data", "Delete", True

    def prepare(self) -> None:
        self.name = self.query(ModelName)
        events, names, removed, kept = preview_deletion(self.workspace, **self.name)
        self.intro = (
            f"This deletes {events:,} events of {', '.join(names) or self.name['model']} in {self.workspace.slug},"
            f" and their share of every figure, for good. Policy entries that go: {', '.join(removed) or 'none'}."
            + (f" These stay, because they hold caching back: {', '.join(kept)}." if kept else "")
            + " Consents, prices and the ledger stay."
        )

    def act(self, data: dict[str, Any]) -> HttpResponse:
        deletion = delete_model_data(self.actor, self.workspace, **self.name)
        return self.done(f"Deleted {deletion.events:,} events of {self.name['model']}.")
