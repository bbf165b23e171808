from typing import Any

from django import forms
from django.http import HttpResponse

from diagnostics.advice.items import Item, best_among, ranked, total_saving
from diagnostics.advice.models import Advice
from diagnostics.advice.review import FEWEST_CALLS
from diagnostics.advice.services import apply_advice, find_advice, is_refreshing, request_refresh, undo_advice
from diagnostics.reports.api import Range
from holacache_client.rules.dimensions import PolicyTarget
from tenants.api.fields import validated
from tenants.web import formats
from tenants.web.base import Action, Page, filled
from tenants.web.forms import DAY_INPUT, Form, start_of

_MOST_SHOWN = 50


def seat_name(item: Item) -> str:
    return " · ".join(filter(None, (item.agent, item.seat, item.model)))


class AdvicePage(Page):
    section, title, template = "advice", "Advice", "diagnostics/advice/advice.html"

    def context(self) -> dict[str, Any]:
        items = ranked(Advice.objects.filter(**{"workspace": self.named_workspace} if self.named_workspace else {}))
        open_items = [item for item in items if item.state == "open"]
        shown = None if self.request.GET.get("all") else _MOST_SHOWN
        return {
            "saving": total_saving(best_among(items)),
            "cards": list(map(self._card, open_items[:shown])),
            "more": len(open_items[shown:]) if shown else 0,
            "applied": [self._card(item) for item in items if item.state == "applied"],
            "is_refreshing": is_refreshing(),
            "fewest_calls": FEWEST_CALLS,
            "refresh_url": self.action("refresh-advice"),
        }

    def _card(self, item: Item) -> dict[str, Any]:
        largest = max(max(bar.value for bar in item.evidence.bars), 1)
        labels = {name: getattr(item, name) for name in ("workspace", *PolicyTarget._fields)}
        action = None
        if item.state == "applied":
            action = ("Undo", self.action("undo-advice", item.id))
        elif item.change.path:
            action = ("Apply", self.action("apply-advice", item.id))
        elif item.kind == "missing_consent":
            action = ("Give consent", self.action("new-consent", provider=item.provider, workspace=item.workspace))
        settings = {name: str(value).lower() for name, value in item.change.settings.items()}
        return {
            "item": item,
            "heading": ADVICE[item.kind],
            "seat": seat_name(item),
            "bars": [(bar, round(bar.value / largest * 100, 1)) for bar in item.evidence.bars],
            "action": action if self.can_write else None,
            "what_if": self.url("what-if", **labels, **settings) if settings and item.state == "open" else None,
            "calls_url": self.url("runs", **labels),
        }


class Refresh(Action):
    section, title, submit = "advice", "Refresh the advice", "Refresh"
    intro = "It is worked out daily, from the last 30 days. For imported history, give the days."

    class form_class(Form):
        first = forms.DateField(label="From", widget=DAY_INPUT, required=False)
        end = forms.DateField(label="Until before", widget=DAY_INPUT, required=False)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        request_refresh(
            self.tenant.id, validated(Range, filled({"from": start_of(data["first"]), "to": start_of(data["end"])}))
        )
        return self.done("The advice is being worked out." if is_refreshing() else "The advice is up to date.")


class Apply(Action):
    section, submit = "advice", "Apply"

    def prepare(self) -> None:
        self.item = item = Item.of(find_advice(self.kwargs["id"]))
        self.title = f"{ADVICE[item.kind]} for {seat_name(item)}"
        self.intro = (
            f"{item.change.summary} That would have saved {formats.dollars(item.saving_usd)}. It is one revision of the"
            f" policy of {item.workspace}, for this seat and model alone, and you can undo it."
        )

    def form(self, data: Any) -> forms.Form:
        form = Form(data)
        if self.item.change.share_instructions:
            form.fields["widen_sharing"] = forms.BooleanField(
                label="Widen sharing",
                help_text="Any session here can then tell that another sent the same instructions.",
            )
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        return self.done(f"Applied as revision {apply_advice(self.actor, self.kwargs['id'], **data).revision}.")


class Undo(Action):
    section, submit = "advice", "Undo"

    def prepare(self) -> None:
        item = Item.of(find_advice(self.kwargs["id"]))
        self.title, self.intro = f"Undo the change for {seat_name(item)}", f"It was: {item.change.summary}"

    def act(self, data: dict[str, Any]) -> HttpResponse:
        undo_advice(self.actor, self.kwargs["id"])
        return self.done("The change is undone, as a new revision.")


ADVICE = {
    "longer_ttl": "A longer TTL",
    "shorter_ttl": "A shorter TTL",
    "turn_on": "Caching",
    "turn_off": "No caching",
    "share_instructions": "Shared instructions",
    "unstable_instructions": "Stable instructions",
    "unstable_tools": "Stable tools",
    "below_minimum": "A longer prefix",
    "missing_consent": "A consent",
}
