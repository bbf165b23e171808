"""The Advice page, and the pages that refresh, apply and undo advice."""

from operator import attrgetter
from typing import Any, NamedTuple

from django import forms
from django.http import HttpResponse

from diagnostics.advice.items import Bar, Evidence, Item, best_among, ranked, total_saving
from diagnostics.advice.models import Advice
from diagnostics.advice.review import FEWEST_CALLS
from diagnostics.advice.services import apply_advice, find_item, is_refreshing, request_refresh, undo_advice
from diagnostics.reports.api import Range
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.storage.calls import to_micros
from diagnostics.storage.selection import Selection
from holacache_client.rules.claude_code import is_claude_code
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.errors import FieldError
from tenants.api.fields import validated
from tenants.web import formats
from tenants.web.actions import Action, without_blanks
from tenants.web.forms import DAY_INPUT, Form, start_of

# A choice: the open items that the page shows before "Show more".
_MOST_SHOWN = 50

HEADINGS = {
    "longer_ttl": "A longer TTL",
    "shorter_ttl": "A shorter TTL",
    "keep_alive": "A keep-alive setting",
    "turn_on": "Caching",
    "turn_off": "No caching",
    "share_instructions": "Shared instructions",
    "unstable_instructions": "Stable instructions",
    "unstable_tools": "Stable tools",
    "below_minimum": "A longer prefix",
    "missing_consent": "A consent",
}


class _Button(NamedTuple):
    label: str
    url: str


def seat_name(item: Item) -> str:
    model = "every model" if is_claude_code(item.target) else item.model
    return " · ".join(label for label in (item.agent, item.seat, model) if label)


class AdvicePage(FilteredPage):
    section = "advice"
    title = "Advice"
    template = "diagnostics/advice/advice.html"
    dimension_names = PolicyTarget._fields

    def _items(self) -> list[Item]:
        """Each item is for days of its own. Under a period that the user chose, those must reach into it."""
        selection = self.selection
        items = ranked(Advice.objects.filter(workspace__in=selection.workspaces, **selection.target_labels))
        if self.filters.keys().isdisjoint(("period", "month", "first", "last")):
            return items
        return [item for item in items if item.state == "applied" or _overlaps(item.evidence, selection)]

    def context(self) -> dict[str, Any]:
        items = self._items()
        open_items = [item for item in items if item.state == "open"]
        shown_items = open_items
        if not self.request.GET.get("all"):
            shown_items = open_items[:_MOST_SHOWN]
        return {
            "saving": total_saving(best_among(items)),
            "cards": [self._card(item) for item in shown_items],
            "more": len(open_items) - len(shown_items),
            "applied": [self._card(item) for item in items if item.state == "applied"],
            "undone": [self._card(item) for item in _undone_among(items)],
            "what_if_url": self.url("what-if", **self.kept_filters),
            "is_refreshing": is_refreshing(),
            "fewest_calls": FEWEST_CALLS,
            "refresh_url": self.action("refresh-advice"),
        }

    def _card(self, item: Item) -> dict[str, Any]:
        """What `card.html` needs to show one item."""
        labels = {name: getattr(item, name) for name in ("workspace", *PolicyTarget._fields)}
        what_if_url = None
        if item.change.settings and item.state == "open":
            what_if_url = self.url("what-if", **labels, **_replay_query(item))
        return {
            "item": item,
            "heading": _heading(item),
            "subject": _subject(item),
            "basis": _basis(item.evidence),
            "bars": _bars_with_widths(item.evidence),
            "button": self._main_button(item),
            "what_if_url": what_if_url,
            "runs_url": self.url("runs", **labels),
        }

    def _main_button(self, item: Item) -> _Button | None:
        if not self.can_write:
            return None
        if item.state == "applied":
            return _Button("Undo", self.action("undo-advice", item.id))
        if item.state == "undone":
            return _Button("Apply again", self.action("apply-advice", item.id))
        if item.change.path:
            return _Button("Apply", self.action("apply-advice", item.id))
        if item.needs_consent:
            retention = item.change.max_retention_seconds or "any"
            terms = {"provider": item.provider, "workspace": item.workspace, "max_retention_seconds": retention}
            return _Button("Give consent", self.action("new-consent", **terms))
        return None


def _overlaps(evidence: Evidence, selection: Selection) -> bool:
    return to_micros(evidence.start) < selection.end and to_micros(evidence.end) > selection.start


def _undone_among(items: list[Item]) -> list[Item]:
    """The undone items of the seats that have no newer advice."""
    seat_of = attrgetter("workspace", *PolicyTarget._fields)
    advised = {seat_of(item) for item in items if item.state != "undone"}
    return [item for item in items if item.state == "undone" and seat_of(item) not in advised]


def _replay_query(item: Item) -> dict[str, str]:
    """With the item's labels, the query of the What-if page that gives the item's own figure."""
    query = {name: str(value).lower() for name, value in item.change.settings.items()}
    query["from"] = item.evidence.start.isoformat()
    query["to"] = item.evidence.end.isoformat()
    query["one_seat"] = "true"
    if item.needs_consent:
        query["assume_consent"] = "true"
    return query


def _heading(item: Item) -> str:
    if item.change.keep_alive_seconds == 0 and item.kind == "keep_alive":
        return "No keep-alives"
    return HEADINGS[item.kind]


def _subject(item: Item) -> str:
    subject = f"{item.workspace} · {seat_name(item)}"
    if item.is_alternative:
        subject += " · an alternative"
    return subject


def _basis(evidence: Evidence) -> str:
    """The end of the sentence that says what the replay went by."""
    if evidence.basis["hashes"] > evidence.basis["counts"]:
        words = "judged by segment hashes"
    else:
        words = "judged by token counts and times"
    if evidence.unjudged_calls:
        words += f"; {formats.number(evidence.unjudged_calls)} could not be judged"
    return words


def _bars_with_widths(evidence: Evidence) -> list[tuple[Bar, float]]:
    """Each bar, with its width as a percentage of the longest."""
    longest = max(bar.value for bar in evidence.bars)
    full_width = max(longest, 1)
    return [(bar, round(bar.value / full_width * 100, 1)) for bar in evidence.bars]


class Refresh(Action):
    section = "advice"
    title = "Refresh the advice"
    submit = "Refresh"
    intro = "It is worked out daily, from the last 30 days. For imported history, give the days."

    class form_class(Form):
        first = forms.DateField(label="From", widget=DAY_INPUT, required=False)
        end = forms.DateField(label="Until before", widget=DAY_INPUT, required=False)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        period = without_blanks({"from": start_of(data["first"]), "to": start_of(data["end"])})
        if data["first"] and data["end"] and data["end"] < data["first"]:
            raise FieldError("end", "cannot be earlier than “From”")
        if not request_refresh(self.tenant.id, validated(Range, period)):
            return self.done("Those days have no calls, so there is no new advice.")
        if is_refreshing():
            return self.done("The advice is being worked out.")
        return self.done("The advice is up to date.")


class Apply(Action):
    section = "advice"
    submit = "Apply"

    def prepare(self) -> None:
        item = find_item(self.kwargs["id"])
        self.item = item
        self.title = f"{_heading(item)} for {seat_name(item)}"
        that = "With the opt-in, that" if item.change.needs_opt_in else "That"
        self.intro = (
            f"{item.change.summary} {that} would have saved {formats.dollars(item.saving_usd)}. It is one revision of"
            f" the policy of {item.workspace}, for {seat_name(item)} alone, and you can undo it."
        )
        if is_claude_code(item.target):
            self.intro += " It reaches each machine when its managed settings are next written."

    def form(self, data: Any) -> forms.Form:
        form = Form(data)
        if self.item.change.share_instructions:
            form.fields["widen_sharing"] = forms.BooleanField(
                label="Widen sharing",
                help_text="Any session here can then tell that another sent the same instructions.",
            )
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        applied = apply_advice(self.actor, self.kwargs["id"], even_if_undone=True, **data)
        return self.done(f"Applied as revision {applied.revision}.")


class Undo(Action):
    section = "advice"
    submit = "Undo"

    def prepare(self) -> None:
        item = find_item(self.kwargs["id"])
        self.title = f"Undo the change for {seat_name(item)}"
        self.intro = f"It was: {item.change.summary}"

    def act(self, data: dict[str, Any]) -> HttpResponse:
        undo_advice(self.actor, self.kwargs["id"])
        return self.done("The change is undone, as a new revision.")
