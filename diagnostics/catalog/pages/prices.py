"""Settings: what each model costs."""

from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

from django import forms
from django.http import HttpResponse
from django.utils import timezone

from diagnostics.catalog.api import discounts as discounts_api
from diagnostics.catalog.api import prices as pricing_api
from diagnostics.catalog.pages.fields import items_in, seconds_in
from diagnostics.catalog.services.discounts import add_discount
from diagnostics.catalog.services.prices import PriceInfo, add_price
from diagnostics.catalog.services.ttls import ttls_in_use
from diagnostics.pricing.models import Discount, PriceSnapshot
from diagnostics.storage.models.events import Series
from holacache.catalog.prices import Price
from holacache_client.rules.errors import FieldError
from tenants.api.fields import validated
from tenants.capabilities.services import tenant_catalog
from tenants.web import formats
from tenants.web.actions import without_blanks
from tenants.web.forms import DAY_INPUT, Form, start_of
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, rate, when

# The start of a price that has always been in force. Stored times count from it.
_ALWAYS = date(1970, 1, 1)


class Prices(Tab):
    title = "Prices"
    adds = ("Add a price", "new-price")
    intro = "In US dollars per million tokens. To correct a price, add another from the same date."

    def tables(self) -> dict[str, Table]:
        headings = ["Model", "Provider", "From", "Service tier", "Input", "Read", "Write", "Output"]
        own = Table("Your prices", headings, "None. List prices are in force.", hidden_on_phone=(1, 2, 3, 6, 7))
        shipped = Table("List prices in use", headings, "None has priced a call yet.", hidden_on_phone=(1, 2, 3, 6, 7))
        for row in PriceSnapshot.objects.filter(base=None).order_by("provider", "model", "-id"):
            price = PriceInfo.of(row)
            if price.origin == "tenant":
                own.add(*_cells(price))
            else:
                shipped.add(*_cells(price))
        discounts = Table("Discounts on list prices", ["Provider", "From", "Discount"], "None.")
        for discount in Discount.objects.order_by("provider", "-effective_from", "-id"):
            percent = Cell(discount.percent, f"{discount.percent}%", is_number=True)
            discounts.add(discount.provider, _start_cell(discount.effective_from), percent)
        return {"own": own, "discounts": discounts, "shipped": shipped}

    def context(self) -> dict[str, Any]:
        context = super().context()
        context["links"] |= self.actions(add_a_discount=self.action("new-discount"))
        return context


def _start_cell(start: datetime) -> Cell:
    if start.year == _ALWAYS.year:
        return Cell(start.isoformat(), "always")
    return when(start)


def _cells(price: PriceInfo) -> list[Cell]:
    note = ""
    if price.tiers:
        note = "Higher for long prompts"
    rates = price.per_million
    writes = [f"{formats.rate(write)} for {formats.duration(ttl)}" for ttl, write in rates.cache_write.items()]
    return [
        Cell(price.model, note=note),
        Cell(price.provider),
        _start_cell(price.effective_from),
        Cell(price.service_tier),
        rate(rates.input),
        rate(rates.cache_read),
        Cell(", ".join(writes) or None),
        rate(rates.output),
    ]


class PriceForm(Form):
    provider = forms.CharField()
    model = forms.CharField()
    input = forms.CharField()
    cache_read = forms.CharField(label="Read", required=False, help_text="Empty bills reads as input.")
    cache_write = forms.CharField(
        label="Write",
        required=False,
        help_text="A rate for each TTL, such as 5m=2.50; 1h=4. Empty bills writes as input.",
    )
    output = forms.CharField(required=False, help_text="Empty leaves output out of the cost.")
    effective_from = forms.DateField(
        label="From", required=False, widget=DAY_INPUT, help_text="Empty for all calls so far, too."
    )


class NewPrice(InSettings):
    title = "Add a price"
    submit = "Add"
    intro = "In US dollars per million tokens. Past calls are priced again."
    form_class = PriceForm

    def act(self, data: dict[str, Any]) -> HttpResponse:
        rates = {
            "input": data["input"].removeprefix("$"),
            "cache_read": data["cache_read"].removeprefix("$"),
            "output": data["output"].removeprefix("$"),
            "cache_write": _write_rates_in(data["cache_write"]),
        }
        # The API's checks are used, so the form's data becomes a body for it.
        body = {
            "provider": data["provider"],
            "model": data["model"],
            "per_million": without_blanks(rates),
            "effective_from": start_of(data["effective_from"]) or _ALWAYS.isoformat(),
        }
        fields = validated(pricing_api.NewPrice, body)
        provider = fields.pop("provider")
        model = fields.pop("model")
        added = add_price(self.actor, provider, model, Price(**fields))
        return self.done("The price is added.", list(_warnings(added)))


def _write_rates_in(text: str) -> dict[str, str]:
    """Read "5m=2.50; 1h=4" as rates by the TTL's seconds."""
    items = items_in(text)
    if not all("=" in item for item in items):
        raise FieldError("cache_write", "takes a rate for each TTL, with a decimal point, such as 5m=2.50; 1h=4")
    rates = {}
    for item in items:
        ttl, _, amount = item.partition("=")
        seconds = seconds_in("cache_write", ttl)
        rates[str(seconds)] = amount.strip().removeprefix("$")
    return rates


def _warnings(price: PriceInfo) -> Iterator[str]:
    """Why a price that was just added may apply to fewer calls than its author expects."""
    if price.effective_from > timezone.now():
        yield f"It starts in the future, on {formats.moment(price.effective_from)}, so it prices no call until then."
    own_rows = PriceSnapshot.objects.filter(provider=price.provider, model=price.model, fingerprint=None)
    starts = [PriceInfo.of(row).effective_from for row in own_rows]
    if later_starts := [start for start in starts if start > price.effective_from]:
        end = formats.moment(min(later_starts))
        yield f"It ends on {end}, where a later one starts. To correct that one, add a price from its date."
    if not Series.objects.filter(provider=price.provider, model=price.model).exists():
        yield "No call so far has named exactly that provider and model."
    for ttl in sorted(ttls_in_use(price.provider, price.model)):
        if not price.per_million.has_write_rates([ttl]):
            yield f"It has no write rate for {formats.duration(ttl)}, a TTL in use, so those calls get no price."


class DiscountForm(Form):
    provider = forms.CharField()
    percent = forms.CharField(help_text="Such as 15. A discount of 0 ends an earlier one.")
    effective_from = PriceForm.base_fields["effective_from"]


class NewDiscount(InSettings):
    title = "Add a discount"
    submit = "Add"
    intro = "It comes off the provider's list prices, and not off your own. Past calls are priced again."
    form_class = DiscountForm

    def act(self, data: dict[str, Any]) -> HttpResponse:
        body = {
            "provider": data["provider"],
            "percent": data["percent"].removesuffix("%"),
            "effective_from": start_of(data["effective_from"]) or _ALWAYS.isoformat(),
        }
        discount = add_discount(self.actor, **validated(discounts_api.NewDiscount, body))
        warnings = []
        if all(row.provider != discount.provider for row in tenant_catalog().rows):
            warnings.append(f"The catalog has no provider “{discount.provider}”, so no list price may change.")
        if discount.effective_from > timezone.now():
            warnings.append("It starts in the future, so it changes no figure until then.")
        return self.done("The discount is added.", warnings)
