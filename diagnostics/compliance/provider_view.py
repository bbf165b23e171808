"""What the providers' own reports add to compliance: the traffic that it cannot vouch for."""

from diagnostics.reconciliation.services import Comparison, unreported_share_of
from tenants.web import formats
from tenants.web.tables import Table, count, span


def unreported_sentence(comparisons: list[Comparison]) -> str:
    """Empty if no closed day has been imported."""
    share = unreported_share_of(comparisons)
    if share is None:
        return ""
    if not share:
        return "Events account for all of the organisation's tokens in the providers' own reports."
    return (
        f"By the providers' own reports, nobody reported {formats.percent(share)} of the organisation's tokens."
        " This cannot vouch for that part."
    )


def uncovered_writes(comparisons: list[Comparison]) -> Table:
    title = "Long writes in the providers' reports that no consent covered"
    table = Table(title, ["Day (UTC)", "Provider", "Model", "TTL", "Tokens"], "None.", hidden_on_phone=(1,))
    for each in reversed(comparisons):
        for ttl, tokens in each.uncovered_writes.items():
            table.add(each.day.isoformat(), each.provider, each.model, span(int(ttl)), count(tokens))
    return table
