"""Notices of what the overview's figures leave out, and of calls that could not be cached."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from django.db.models import Count, Sum
from django.utils import timezone

from diagnostics.dashboard.pages.notices import Notice
from diagnostics.otlp.unused import recent_unused
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.reports.summary import Group, Summary, summarise
from diagnostics.storage.models.events import NEW, EventRow
from diagnostics.storage.models.rollups import SetAside
from diagnostics.storage.selection import Selection
from tenants.consent.services import miscased_consents, miscased_words
from tenants.keys.roles import AUDITORS
from tenants.web.formats import counted, dollars, duration

# A choice that keeps the list short enough to read.
_UNUSED_SOURCES_SHOWN = 5


def gap_notices(page: FilteredPage, total: Summary, groups: dict[str, list[Group]]) -> Iterator[Notice]:
    selection = page.selection
    if calls := SetAside.objects.filter(workspace__in=selection.workspaces).count():
        yield Notice("bad", f"Set aside: the job failed on {counted(calls, 'call')}.", "Tell the server's operator.")
    if calls := total.bypass_reasons.get("retention", 0):
        text = f"No consent: {counted(calls, 'call')} went uncached."
        cause = "No consent covered how long the provider keeps a prompt."
        yield Notice(
            "warn", text, cause, "See the models", page.url("models", workspace=page.request.GET.get("workspace"))
        )
    if total.unpriced_calls:
        yield _unpriced_notice(page, total, groups)
    if tokens := total.unpriced_output_tokens:
        text = f"No output rate: the total cost leaves out {counted(tokens, 'output token')}."
        yield Notice(
            "plain", text, "A price of yours has no rate for output.", "See the prices", page.url("settings-prices")
        )
    if calls := total.outcomes["unknown"]:
        yield Notice("plain", f"Unknown outcome: the rates leave out {counted(calls, 'call')} with no cache counts.")
    for unused in recent_unused(selection.workspaces)[:_UNUSED_SOURCES_SHOWN]:
        yield Notice("warn", f"Unused telemetry: {unused}")
    yield from _cost_gap_notices(selection)
    if page.role in AUDITORS:
        for consent in miscased_consents():
            yield Notice(
                "warn", miscased_words(consent.provider), "", "See the consents", page.url("settings-consents")
            )


def _unpriced_notice(page: FilteredPage, total: Summary, groups: dict[str, list[Group]]) -> Notice:
    """Names the model with the most unpriced calls, and links to the workspace with the most."""
    top_model = max(groups["model"], key=lambda group: group.unpriced_calls)
    top_workspace = max(groups["workspace"], key=lambda group: group.unpriced_calls)
    how_many = f"{top_model.unpriced_calls:,}"
    if top_model.unpriced_calls == total.unpriced_calls:
        how_many = "all"
    calls = counted(total.unpriced_calls, "call")
    text = f"No price: cost and savings leave out {calls}, {how_many} of them to {top_model.model}."
    return Notice("plain", text, "", "See the models", page.url("models", workspace=top_workspace.workspace))


def _cost_gap_notices(selection: Selection) -> Iterator[Notice]:
    """One notice if Claude Code's own estimates differ from our figures, for a cause that we cannot see."""
    differing = selection.events().filter(cost_gap_micros__isnull=False)
    found = differing.aggregate(calls=Count("seq"), micros=Sum("cost_gap_micros"))
    if not found["calls"]:
        return
    gap = Decimal(found["micros"]).scaleb(-6)
    direction = "more" if gap > 0 else "less"
    difference = f"{dollars(abs(gap))} {direction} for {counted(found['calls'], 'call')}"
    causes = "Web searches, prices that are set in Claude Code, or writes of an unknown TTL may be the cause."
    yield Notice("plain", f"Costs differ: Claude Code's own estimate is {difference}.", causes)


def pending_words(selection: Selection, pending: int) -> str:
    """A sentence on the calls that the job has yet to count, or to count again. It is empty if there are none."""
    if not pending:
        return ""
    text = f"Pending: these figures have yet to take in {counted(pending, 'call')}."
    waiting = EventRow.objects.filter(workspace__in=selection.workspaces, todo=NEW)
    received_at = waiting.order_by("time").values_list("received", flat=True).first()
    if received_at:
        lag_seconds = max(int(timezone.now().timestamp()) - received_at, 0)
        text += f" The job is {duration(lag_seconds)} behind."
    return text


def earlier_calls(page: FilteredPage) -> int:
    """The calls from before a period that the user did not choose, such as those of imported logs."""
    if "period" in page.filters or not page.period or not page.selection.start:
        return 0
    return summarise(replace(page.selection, start=0, end=page.selection.start)).calls
