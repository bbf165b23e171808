"""The What-if page, and the sentences that describe a replay's result."""

from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from diagnostics.replay.api import ReplaySettings
from diagnostics.replay.comparison import Comparison, replay, run_to_end
from diagnostics.replay.engine import latest_calls
from diagnostics.replay.prediction import MOST_CALLS_FOR_A_PAGE, Prediction, predict
from diagnostics.reports.api import Range
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.storage.calls import from_micros
from diagnostics.storage.selection import Selection
from holacache_client.rules.documents import Document
from holacache_client.rules.reasons import BYPASSES
from holacache_client.rules.settings import LONGEST_KEEP_ALIVE_SECONDS, SHARING
from tenants.api.fields import Flag, Input
from tenants.capabilities.services import tenant_catalog
from tenants.web import formats
from tenants.web.formats import counted
from tenants.web.tables import Table, count, money, share
from tenants.workspaces.models import Workspace

# Choices. From this multiple, a rise is also given as a multiple. Costs within this share of each other count as equal.
_STEEP_RISE = Decimal("1.5")
_NOTICEABLE_SHARE = Decimal("0.05")
# The query parameters of a link from advice, which names its calls more exactly than the toolbar can.
_EXACT_FILTERS = ("from", "to", "one_seat")
_NEEDS_OPT_IN = "Only an agent that passes Holacache(keep_alive=True) sends keep-alives."
_REFUSALS = {"retention": "no consent covers that", "ttl": "the model does not offer that TTL"}


def prediction_sentences(workspace: Workspace | None, document: Document) -> list[str]:
    """Sentences that say what saving this policy document would have done to the recent calls."""
    prediction = predict(workspace, document)
    result = prediction.edit
    period = _since(prediction.selection)
    if not result.calls:
        return [f"It changes no TTL, keep-alive, mode, minimum or sharing for any call {period}."]
    return [
        _outcome_sentence(result, period),
        *_opt_in_warning(prediction),
        *_other_costs(prediction),
        *_caveats(result),
    ]


def _opt_in_warning(prediction: Prediction) -> list[str]:
    saving = prediction.without_opt_in.saving_usd
    if saving is None or saving == prediction.edit.saving_usd:
        return []
    return [f"{_NEEDS_OPT_IN} Not all of these do yet, and as they are it would have {_effect(saving)}."]


def _other_costs(prediction: Prediction) -> list[str]:
    """Sentences on what the calls really cost and on what shared instructions would, where those costs differ."""
    before = prediction.edit.actual.input_cost_usd
    after = prediction.edit.replayed.input_cost_usd
    actual = prediction.with_shared_instructions.actual.input_cost_usd
    shared = prediction.with_shared_instructions.replayed.input_cost_usd
    if before is None or after is None or actual is None or shared is None:
        return []
    sentences = []
    if _is_clearly_less(shared, after):
        sentences.append(
            "Sessions that are kept apart each pay for their own copy of the tools and instructions. With"
            f" “Share instructions” (share_instructions: true), the calls would have cost {formats.dollars(shared)}."
        )
    if _is_clearly_less(actual, before) or _is_clearly_less(before, actual):
        sentences.append(
            f"That compares with the policy as it stands, under which they would have cost {formats.dollars(before)}."
            f" Under the settings of their time, they really cost {formats.dollars(actual)}."
        )
    return sentences


def _is_clearly_less(cost: str, other_cost: str) -> bool:
    return Decimal(cost) < Decimal(other_cost) * (1 - _NOTICEABLE_SHARE)


class _Flags(Input):
    assume_consent = Flag(default=False)
    one_seat = Flag(default=False)


class _Select(NamedTuple):
    """A drop-down list of the What-if form."""

    name: str
    label: str
    # The value and the text of each.
    options: list[tuple[str, str]]
    chosen: str | None


class WhatIf(FilteredPage):
    section = "advice"
    title = "What if?"
    template = "diagnostics/replay/what_if.html"

    def context(self) -> dict[str, Any]:
        given = self.request.GET
        filter_names = ("workspace", "period", *self.filters, *_EXACT_FILTERS)
        kept_filters = [(name, given[name]) for name in filter_names if name in given]
        context: dict[str, Any] = {"selects": self._selects(), "kept_filters": kept_filters, **self.query(_Flags)}
        context["longest_keep_alive"] = LONGEST_KEEP_ALIVE_SECONDS
        if any(given.get(name) for name in _EXACT_FILTERS):
            labels = [given[name] for name in ("workspace", *self.dimension_names) if given.get(name)]
            context["exact_calls"] = " · ".join(labels) or "all agents and models"
            context["other_calls_url"] = self.here(**dict.fromkeys(_EXACT_FILTERS))
        if settings := self.query(ReplaySettings):
            context |= self._result_context(settings)
        return context

    def _selects(self) -> list[_Select]:
        ttls: set[int] = set()
        for row in tenant_catalog().rows:
            ttls.update(row.ttl_seconds)

        def select(name: str, label: str, options: list[tuple[str, str]]) -> _Select:
            return _Select(name, label, options, self.request.GET.get(name))

        return [
            select("mode", "Mode", [(mode, mode.capitalize()) for mode in ("automatic", "off", "disabled")]),
            select("ttl_seconds", "TTL", [(str(ttl), formats.duration(ttl)) for ttl in sorted(ttls)]),
            select("sharing", "Sharing", [(sharing, f"One {sharing}") for sharing in SHARING]),
            select("share_instructions", "Share instructions", [("true", "Yes"), ("false", "No")]),
        ]

    def _result_context(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Replay the latest of the selected calls now, and describe the result."""
        wanted = replace(self.selection, column_filters={})
        period = self.period_words
        if times := self.query(Range):
            in_range = Selection.of(times)
            wanted = replace(wanted, start=in_range.start, end=in_range.end)
            period = _between(times)
        selection = latest_calls(wanted, MOST_CALLS_FOR_A_PAGE)
        result = run_to_end(replay(selection, settings, **self.query(_Flags)))
        notes = _caveats(result)
        if settings.get("keep_alive_seconds"):
            notes.insert(0, _keep_alive_note(result))
        was_cut_short = selection.start > wanted.start
        if was_cut_short:
            period = _since(selection)
            notes.append("This page replays only the latest calls. POST /replays takes any number.")
        return {"status": _outcome_sentence(result, period), "notes": notes, "sides": _comparison_table(result)}


def _keep_alive_note(result: Comparison) -> str:
    if result.replayed.keep_alive.calls:
        return f"{_NEEDS_OPT_IN} The replay takes it that these do."
    return (
        "No keep-alive would have been sent. That takes a pause as long as the TTL, calls that the client can renew,"
        " and one consent for the TTL and the keep-alive together."
    )


def _since(selection: Selection) -> str:
    return f"since {formats.moment(from_micros(selection.start))}"


def _between(times: dict[str, Any]) -> str:
    return " ".join(f"{name} {formats.moment(times[name])}" for name in ("from", "to") if name in times)


def _outcome_sentence(result: Comparison, period: str) -> str:
    if result.saving_usd is None and result.calls_with_no_rate:
        return f"The price of these calls has no write rate for that TTL, so their cost {period} is not known."
    if result.saving_usd is None:
        return f"There are no priced calls {period} to judge it by."
    outcome = f"It would have {_effect(result.saving_usd)} on {counted(result.calls, 'call')} {period}."
    return f"{_refusal(result)}{outcome}{_steep_rise(result)}"


def _effect(saving_usd: str) -> str:
    saving = Decimal(saving_usd)
    amount = formats.dollars(abs(saving))
    if saving > 0:
        return f"saved {amount} more"
    if saving < 0:
        return f"cost {amount} more"
    return "cost the same"


def _refusal(result: Comparison) -> str:
    """A sentence to put first if the figure is partly that of no caching, which nobody asked for."""
    refused = {reason: result.bypassed[reason] for reason in _REFUSALS if reason in result.bypassed}
    if not refused:
        return ""
    cause = _REFUSALS[max(refused, key=lambda reason: refused[reason])]
    return f"{counted(sum(refused.values()), 'call')} would go uncached, because {cause}. "


def _steep_rise(result: Comparison) -> str:
    """A sentence to append if the cost would have risen steeply, or else nothing."""
    before = Decimal(result.actual.input_cost_usd or 0)
    after = Decimal(result.replayed.input_cost_usd or 0)
    if not before or after < before * _STEEP_RISE:
        return ""
    # Two significant digits, such as 1.8 or 11.
    times = float(f"{after / before:.2g}")
    return f" That is about {times:,g} times as much: {formats.dollars(after)} in place of {formats.dollars(before)}."


def _caveats(result: Comparison) -> list[str]:
    """Sentences on the evidence behind a result, and on the calls that would go uncached."""
    notes = []
    if result.calls:
        hashes = result.evidence["hashes"]
        counts = result.evidence["counts"]
        notes.append(
            f"Evidence: segment hashes for {counted(hashes, 'call')}, and only counts and times for {counts:,}."
            f" {result.unjudged_calls:,} could not be judged, and stay as they were."
        )
    renewals = result.replayed.keep_alive
    if renewals.calls and renewals.cost_usd:
        cost = formats.dollars(renewals.cost_usd)
        notes.append(f"The cost includes {cost} for {counted(renewals.calls, 'keep-alive')}, needed or not.")
    for reason, calls in result.bypassed.items():
        notes.append(f"{BYPASSES[reason].label}: {counted(calls, 'call')} would go uncached.")
    if result.calls_with_no_rate and result.saving_usd is not None:
        notes.append(f"Left out: {counted(result.calls_with_no_rate, 'call')} whose price has no rate for that TTL.")
    return notes


def _comparison_table(result: Comparison) -> Table:
    actual = result.actual
    replayed = result.replayed
    table = Table("Actual beside replayed", ["Figure", "Actual", "Replayed"])
    table.add("Input cost", money(actual.input_cost_usd), money(replayed.input_cost_usd))
    table.add("Net savings", money(actual.savings_usd), money(replayed.savings_usd))
    table.add("Cached share", share(actual.cached_token_share), share(replayed.cached_token_share))
    table.add("Tokens read", count(actual.tokens.cache_read), count(replayed.tokens.cache_read))
    table.add("Tokens written", count(actual.tokens.cache_write), count(replayed.tokens.cache_write))
    table.add("Tokens uncached", count(actual.tokens.uncached), count(replayed.tokens.uncached))
    if actual.keep_alive.calls or replayed.keep_alive.calls:
        table.add("Keep-alives", count(actual.keep_alive.calls), count(replayed.keep_alive.calls))
        table.add("Cost of keep-alives", money(actual.keep_alive.cost_usd), money(replayed.keep_alive.cost_usd))
    return table
