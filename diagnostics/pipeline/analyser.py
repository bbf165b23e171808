"""Prices and classes calls, and explains their losses. The order of arrival makes no difference."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import attrgetter

from diagnostics.pipeline.classifier import ConsentClassifier
from diagnostics.pipeline.lines import has_a_cost
from diagnostics.pipeline.losses import Model, last_write_ttl, lost_tokens, reason_for_loss
from diagnostics.pricing.book import PriceBook
from diagnostics.storage.calls import Call, Labels, from_micros
from diagnostics.storage.models.events import NEW
from diagnostics.storage.store import EventStore
from holacache.catalog.prices import Price
from tenants.capabilities.services import tenant_catalog


class CallAnalyser:
    def __init__(self, tenant_id: int, stores_prices: bool = False) -> None:
        self._catalog = tenant_catalog()
        self.book = PriceBook(tenant_id, self._catalog, stores_prices)

    def analyse(self, store: EventStore, calls: list[Call]) -> list[tuple[Call, bool]]:
        """Fill in the findings of `calls`.

        Returns the other calls whose findings this outdates, each with whether the change may reach further.
        """
        neighbours = store.neighbours(calls)
        labels = store.labels(calls + neighbours)
        models = {series_id: Model.of(names, self._catalog) for series_id, names in labels.items()}
        earlier_ttls = {call.seq: call.last_write_ttl for call in calls}
        classifier, outdated = ConsentClassifier(store.workspace, self._catalog), []
        for previous, call in _with_predecessors(calls + neighbours):
            if call.seq in earlier_ttls:
                price = self._price(call, labels[call.series_id])
                _explain(previous, call, models, price)
                classifier.classify(call, labels[call.series_id])
            elif previous is not None and previous.seq in earlier_ttls:
                is_new = previous.todo == NEW
                if is_new or previous.last_write_ttl != earlier_ttls[previous.seq]:
                    outdated.append((call, not is_new))
        return outdated

    def _price(self, call: Call, labels: Labels) -> Price | None:
        had, call.price_id, call.tier = call.price_id, None, None
        if not has_a_cost(call):
            return None
        stored_price = self.book.in_force(labels.provider, labels.model, from_micros(call.time), call.service_tier, had)
        if stored_price is None:
            return None
        tier = stored_price.price.tier_for(call.total_input)
        if stored_price.price.rates(tier).prices_writes(call.writes()):
            call.price_id, call.tier = stored_price.id, tier
        return stored_price.price


def _with_predecessors(calls: list[Call]) -> Iterator[tuple[Call | None, Call]]:
    yield from ((None, call) for call in calls if call.chain is None)
    chained = sorted((call for call in calls if call.chain is not None), key=attrgetter("chain", "time", "call_id"))
    for _, session in groupby(chained, attrgetter("chain")):
        yield from pairwise([None, *session])


def _explain(previous: Call | None, call: Call, models: dict[int, Model], price: Price | None) -> None:
    model = models[call.series_id]
    call.reason, call.lost = call.stated_reason, None
    if call.chain is not None:
        call.last_write_ttl = last_write_ttl(previous, call, model, price)
    if previous is not None and (lost := lost_tokens(previous, models[previous.series_id], call)):
        call.lost = lost
        call.reason = call.reason or reason_for_loss(previous, models[previous.series_id], call, model)
