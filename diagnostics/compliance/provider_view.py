"""What the providers' own reports add to compliance: the traffic that it cannot vouch for."""

from diagnostics.reconciliation.services import Comparison, unreported_share_of
from tenants.web import formats
from tenants.web.tables import Table, count, span

# A choice.
_WRITES_SHOWN = 10


def unreported_sentence(comparisons: list[Comparison]) -> str:
    """Empty if no closed day has been imported."""
    share = unreported_share_of(comparisons)
    if share is None:
        return ""
    if not share:
        return "Events account for all of the organisation's tokens in the providers' own reports."
    return (
        f"By the providers' own reports, nobody reported {formats.percent(share)} of the organisation's tokens."
        " This report cannot vouch for that part."
    )


def uncovered_sentence(comparisons: list[Comparison]) -> str:
    """The verdict is about reported calls alone, so this stands beside it. Empty if every long write was covered."""
    tokens = sum(sum(each.uncovered_writes.values()) for each in comparisons)
    if not tokens:
        return ""
    return f"The providers cached {formats.counted(tokens, 'token')} for an hour or more that no consent covered."


def uncovered_writes(comparisons: list[Comparison]) -> Table:
    title = "Long writes in the providers' reports that no consent covered"
    headings = ["Day (UTC)", "Provider", "Model", "TTL", "Tokens"]
    table = Table(title, headings, "None.", hidden_on_phone=(1, 3), shown=_WRITES_SHOWN)
    for each in reversed(comparisons):
        for ttl, tokens in each.uncovered_writes.items():
            table.add(each.day.isoformat(), each.provider, each.model, span(int(ttl)), count(tokens))
    return table
