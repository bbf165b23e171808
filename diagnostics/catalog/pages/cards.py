"""A card for each model that a workspace uses, and what an admin does from it."""

from collections import defaultdict
from datetime import datetime
from typing import Any, NamedTuple

from django.http import HttpResponse
from django.utils import timezone

from diagnostics.catalog.api.capabilities import ModelName
from diagnostics.catalog.services.deletion import delete_model_data, preview_deletion, summarise_model
from diagnostics.pricing.book import PriceBook
from diagnostics.reports.pages.confirmations import what_goes
from diagnostics.storage.calls import from_micros
from diagnostics.storage.models.events import Series
from holacache.catalog.prices import Rates
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision, resolve
from holacache_client.rules.keep_alive import retention_with_renewals
from holacache_client.rules.reasons import BYPASSES, LOSSES, Meaning
from tenants.bundle.services import build_bundle
from tenants.web import formats
from tenants.web.actions import Action
from tenants.web.base import Page
from tenants.web.tables import OUTCOME_TONES

_CACHING_WORDS = {
    "explicit": "On request",
    "implicit": "By itself",
    "both": "By itself, or on request",
    "none": "Cannot cache",
}
_NOT_IN_CATALOG = "Not in the catalog"


class Override(NamedTuple):
    """An agent or a seat whose mode is not that of the model as a whole."""

    caller: str
    mode_words: str
    why_url: str


class LastLoss(NamedTuple):
    label: str
    time: datetime | None


class ModelCard:
    """What the card of one model shows. `model_series` are the model's series in the workspace, the latest first."""

    def __init__(self, page: Page, bundle: Bundle, prices: PriceBook, model_series: list[Series]) -> None:
        self._page = page
        self._series = model_series
        self.latest = model_series[0]
        self.latest_time = from_micros(self.latest.last_time or 0)
        provider = self.latest.provider
        model = self.latest.model
        self.capability = bundle.catalog.find(provider, model)
        self._price = prices.in_force(provider, model, self.latest_time, None, None)

        now = timezone.now()
        self.mode_words = _mode_words(resolve(bundle, provider, model, now=now))
        # One for each series, for its own agent and seat.
        self._decisions = [
            resolve(bundle, provider, model, now=now, agent=series.agent, seat=series.seat) for series in model_series
        ]
        self.cached_seats = sum(decision.will_cache for decision in self._decisions)
        self.unconsented = [decision for decision in self._decisions if not decision.consent_ids]

        self._query = {"workspace": page.workspace.slug, "provider": provider, "model": model}
        self.overview_url = page.url("overview", **self._query)
        self.why_url = page.url("why", **self._query)
        self.delete_url = page.action("delete-model", **self._query)

    @property
    def caches_outside_policy(self) -> bool:
        """Whether some seat's latest call used the cache, although no policy asks it to or stops it."""
        return any(
            series.last_outcome in ("hit", "miss")
            and (series.last_policy_revision is None or not (decision.will_cache or decision.suppress_caching))
            for series, decision in zip(self._series, self._decisions, strict=True)
        )

    @property
    def is_caching(self) -> bool:
        return bool(self.cached_seats) or self.caches_outside_policy

    @property
    def state_words(self) -> str:
        if not self.cached_seats and self.caches_outside_policy:
            return "Caching outside the policy"
        if not self.cached_seats:
            return "Not caching"
        if self.cached_seats == len(self._decisions):
            return "Caching"
        return f"Caching for {self.cached_seats} of {len(self._decisions)} seats"

    @property
    def capability_words(self) -> str:
        capability = self.capability
        if capability is None:
            return _NOT_IN_CATALOG
        phrases = [_CACHING_WORDS.get(capability.caching, _NOT_IN_CATALOG)]
        if capability.ttl_seconds:
            ttls = ", ".join(formats.duration(ttl) for ttl in capability.ttl_seconds)
            phrases.append(f"for {ttls}")
        if capability.can_cache:
            phrases.append(f"from {formats.number(capability.min_prefix_tokens)} tokens")
        return ", ".join(phrases)

    @property
    def overrides(self) -> list[Override]:
        overrides = []
        for decision in self._decisions:
            mode_words = _mode_words(decision)
            if mode_words == self.mode_words:
                continue
            caller = str(decision.agent)
            if decision.seat:
                caller += f" · {decision.seat}"
            why_url = self._page.url("why", **self._query, agent=decision.agent, seat=decision.seat)
            overrides.append(Override(caller, mode_words, why_url))
        return overrides

    @property
    def unconsented_words(self) -> str:
        """How many seats lack a consent. Empty if none does, or all do."""
        if 0 < len(self.unconsented) < len(self._decisions):
            return f"for {len(self.unconsented)} of {len(self._decisions)} seats"
        return ""

    @property
    def retention_words(self) -> str:
        if seconds := _longest_retention(self._decisions):
            return f"kept up to {formats.duration(seconds)}"
        return "kept for an unknown time"

    @property
    def rates(self) -> Rates | None:
        if self._price is None:
            return None
        return self._price.price.per_million

    @property
    def latest_tone(self) -> str:
        return OUTCOME_TONES.get(self.latest.last_outcome or "", "plain")

    @property
    def latest_bypass(self) -> Meaning | None:
        return BYPASSES.get(self.latest.last_bypass_reason or "")

    @property
    def last_loss(self) -> LastLoss | None:
        last_broken = max(self._series, key=lambda series: series.last_reason_time or 0)
        loss = LOSSES.get(last_broken.last_reason or "")
        if loss is None:
            return None
        if last_broken.last_reason_time is None:
            return LastLoss(loss.label, None)
        return LastLoss(loss.label, from_micros(last_broken.last_reason_time))

    @property
    def prefix_words(self) -> str:
        """The size of the stable prefix, from the latest series that reported one."""
        for series in self._series:
            if series.last_prefix_tokens is not None:
                return f"About {series.last_prefix_tokens:,} tokens"
        return "Not reported"

    @property
    def actions(self) -> dict[str, str]:
        """The card's buttons, other than Delete: label to URL."""
        page = self._page
        actions = {"Set caching": page.action("edit-model", **self._query)}
        if self.unconsented:
            needed = _longest_retention(self.unconsented) or "any"
            actions["Give consent"] = page.action("new-consent", **self._query, max_retention_seconds=needed)
        if self._price is None:
            actions["Add a price"] = page.action("new-price", provider=self.latest.provider, model=self.latest.model)
        return actions


def _longest_retention(decisions: list[Decision]) -> int:
    """In seconds, or 0 if none of the retentions is known. It includes keep-alives."""
    retentions = [retention_with_renewals(each.retention_seconds, each.keep_alive_seconds) for each in decisions]
    return max(retention or 0 for retention in retentions)


def _mode_words(decision: Decision) -> str:
    """The mode, with the gate that stops it from caching, or else with its TTL."""
    mode = decision.mode.capitalize()
    gate = decision.bypass_reason
    if gate == decision.mode:
        return mode
    if gate:
        return f"{mode}, but {BYPASSES[gate].label.lower()}"
    if not decision.will_cache:
        return f"{mode}, but its breakpoints cannot be used"
    if decision.ttl_seconds:
        return f"{mode}, {formats.duration(decision.ttl_seconds)}"
    return mode


class Models(Page):
    section = "models"
    title = "Models"
    template = "diagnostics/catalog/models.html"

    def context(self) -> dict[str, Any]:
        bundle = build_bundle(self.workspace.id).bundle
        prices = PriceBook(self.tenant.id, bundle.catalog)
        series_by_model: dict[tuple[str, str], list[Series]] = defaultdict(list)
        for series in Series.objects.filter(workspace=self.workspace, last_time__isnull=False).order_by("-last_time"):
            series_by_model[series.provider, series.model].append(series)
        cards = [ModelCard(self, bundle, prices, series_by_model[name]) for name in sorted(series_by_model)]
        return {"cards": cards}


class DeleteModel(Action):
    section = "models"
    title = "Delete a model's data"
    submit = "Delete"
    is_dangerous = True

    def prepare(self) -> None:
        self.name = self.query(ModelName)
        preview = preview_deletion(self.workspace, **self.name)
        model_ids = ", ".join(preview.model_ids) or self.name["model"]
        removed = ", ".join(preview.removed_paths) or "none"
        events = f"{formats.counted(preview.events, 'event')} of {model_ids} in {self.workspace.slug}"
        sentences = [
            f"This deletes {events}, for good.",
            what_goes(summarise_model(self.workspace, **self.name)),
            "Its advice goes, applied advice too.",
            f"Policy entries that go: {removed}.",
        ]
        if preview.kept_paths:
            sentences.append(f"These stay, because they hold caching back: {', '.join(preview.kept_paths)}.")
        sentences.append("Consents, prices and the ledger stay.")
        self.intro = " ".join(sentences)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        deletion = delete_model_data(self.actor, self.workspace, **self.name)
        return self.done(
            f"Deleted {formats.counted(deletion.events, 'event')} and all figures of {self.name['model']}."
        )
