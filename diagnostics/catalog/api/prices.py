"""The routes for prices."""

import re
from decimal import Decimal
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework.exceptions import ValidationError
from rest_framework.serializers import Field

from diagnostics.catalog.api.fields import SOURCE_LENGTH, TTL_PATTERN
from diagnostics.catalog.services.prices import PriceInfo, add_price
from diagnostics.pricing.models import PriceSnapshot
from holacache.catalog.prices import Price, Rates, Tier
from tenants.api.fields import OPTIONAL, ByName, Choice, Input, Items, Label, ModelId, Provider, Text, Time, WholeNumber
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.errors import Missing
from tenants.keys.roles import READERS, WRITERS

_RATE = r"[0-9]{1,9}(\.[0-9]{1,18})?"
# Rates below a millionth are listed with an exponent, and can be sent back so.
_RATE_WITH_EXPONENT = r"\d(\.\d+)?E-\d\d?"
# A choice that bounds the size of a price.
_MAX_TIERS = 10


@extend_schema_field({"type": "string", "pattern": f"^{_RATE}$", "examples": ["2.5"]})
class Rate(Field[Decimal, str, str, Any]):
    def to_internal_value(self, data: Any) -> Decimal:
        text = data
        is_json_number = type(data) in (int, float)
        if is_json_number or re.fullmatch(_RATE_WITH_EXPONENT, str(data)):
            # `str` gives a number's shortest spelling, which is the one that its author typed.
            text = f"{Decimal(str(data)):f}"
        if not isinstance(text, str) or not re.fullmatch(_RATE, text.strip()):
            raise ValidationError('must be US dollars per million tokens, as a decimal string such as "2.5"')
        return Decimal(text)


class RatesInput(Input):
    input = Rate()
    cache_read = Rate(**OPTIONAL, help_text="Without it, reads are billed as input.")
    cache_write = ByName(TTL_PATTERN, "TTLs in seconds", child=Rate(), **OPTIONAL, help_text="By TTL in seconds.")
    output = Rate(**OPTIONAL)

    def validate(self, attrs: dict[str, Any]) -> Rates:
        write_rates = attrs.get("cache_write") or {}
        by_ttl = {int(ttl): rate for ttl, rate in write_rates.items()}
        return Rates(attrs["input"], attrs.get("cache_read"), by_ttl, attrs.get("output"))


class TierInput(Input):
    above_input_tokens = WholeNumber()
    per_million = RatesInput()


class NewPrice(Input):
    provider = Provider()
    model = ModelId()
    effective_from = Time()
    service_tier = Label(**OPTIONAL)
    per_million = RatesInput()
    tiers = Items(TierInput(), _MAX_TIERS, **OPTIONAL)
    source = Text(**OPTIONAL, max_length=SOURCE_LENGTH, help_text="Where the rates come from.")  # type: ignore[assignment]

    def validate_tiers(self, tiers: list[dict[str, Any]] | None) -> list[Tier]:
        if not tiers:
            return []
        by_size = {tier["above_input_tokens"]: Tier(**tier) for tier in tiers}
        if len(by_size) < len(tiers):
            raise ValidationError("cannot have two with one above_input_tokens")
        return [by_size[size] for size in sorted(by_size)]


class PriceQuery(PageQuery):
    provider = Provider(required=False)
    model = ModelId(required=False)
    origin = Choice(("tenant", "shipped"), default="tenant", help_text="Shipped prices are listed once they are used.")


class Prices(TenantView):
    @endpoint(READERS, query=PriceQuery)
    def get(self) -> Page[PriceInfo]:
        """List prices."""
        names = {name: self.query[name] for name in ("provider", "model") if name in self.query}
        wants_own = self.query["origin"] == "tenant"
        # Only a shipped price has a fingerprint.
        rows = PriceSnapshot.objects.filter(fingerprint__isnull=wants_own, base=None, **names)
        return paginate(self, rows, PriceInfo.of)

    @endpoint(WRITERS, body=NewPrice, status=201)
    def post(self) -> PriceInfo:
        """Add a price.

        Raw events for which it is now in force are repriced. To correct a price, add another with the same
        `effective_from`.
        """
        provider = self.body.pop("provider")
        model = self.body.pop("model")
        source = self.body.pop("source", None)
        return add_price(self.caller.actor, provider, model, Price(**self.body), source)


class OnePrice(TenantView):
    @endpoint(READERS)
    def get(self) -> PriceInfo:
        """Read a price, such as the one that an event names."""
        row = PriceSnapshot.objects.filter(uid=self.kwargs["id"]).first()
        if row is None:
            raise Missing("id")
        return PriceInfo.of(row)
