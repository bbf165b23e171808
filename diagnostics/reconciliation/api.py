"""The routes that take a provider's daily totals, and compare them with the reported calls."""

from datetime import date, timedelta
from decimal import Decimal

import msgspec
from django.utils import timezone
from msgspec import Struct

from diagnostics.reconciliation.services import Comparison, reconcile, store_usage
from diagnostics.reports.api import Range
from diagnostics.storage.selection import Selection
from holacache.provider_reports.totals import ProviderUsage
from holacache_client.rules.errors import FieldError, field_error_from
from holacache_client.rules.labels import check_label, check_model
from tenants.api.fields import Provider
from tenants.api.pagination import Page
from tenants.api.schema import schema_of
from tenants.api.views import TenantView, endpoint
from tenants.errors import Refused
from tenants.keys.roles import READERS, WRITERS

# Choices that bound a request.
_MOST_BYTES = 4 * 1024 * 1024
_MOST_DOLLARS = 10**12
_MOST_DECIMAL_PLACES = 30
_FIRST_DAY = date(2020, 1, 1)


class ReconciliationQuery(Range):
    provider = Provider(required=False)


class Stored(Struct):
    days: int


class Reconciliation(TenantView):
    @endpoint(READERS, query=ReconciliationQuery)
    def get(self) -> Page[Comparison]:
        """Set the providers' own daily figures beside those of the reported calls."""
        return Page(reconcile(Selection.of(self.query)))


class ProviderUsageImport(TenantView):
    max_body_bytes = _MOST_BYTES

    @endpoint(WRITERS, body=schema_of(ProviderUsage))
    def put(self) -> Stored:
        """Store a provider's daily totals, in place of any for the same days.

        `holacache import anthropic-usage` and `openai-usage` call this.
        """
        try:
            usage = msgspec.convert(self.body, ProviderUsage, str_keys=True)
            _check(usage)
        except msgspec.ValidationError as error:
            raise Refused(field_error_from(error, {})) from None
        except FieldError as field_error:
            raise Refused(field_error) from None
        usage.provider = usage.provider.lower()
        store_usage(self.caller.actor, usage)
        return Stored(len(usage.days))


def _check(usage: ProviderUsage) -> None:
    check_label("provider", usage.provider)
    for day in usage.days:
        if not _FIRST_DAY <= day.day <= timezone.now().date() + timedelta(days=1):
            raise FieldError("day", f"must be from {_FIRST_DAY} to tomorrow")
        for model in day.models:
            if model.model is not None:
                check_model("model", model.model)
            if model.billed_usd is not None and not _is_plausible(model.billed_usd):
                raise FieldError("billed_usd", "must be an amount of US dollars")


def _is_plausible(dollars: Decimal) -> bool:
    if not dollars.is_finite():
        return False
    return dollars.copy_abs() < _MOST_DOLLARS and dollars.adjusted() > -_MOST_DECIMAL_PLACES
