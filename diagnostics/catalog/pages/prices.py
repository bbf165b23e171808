"""Settings: what each model costs."""

from typing import Any

from django import forms
from django.http import HttpResponse

from diagnostics.catalog.api import prices as pricing_api
from diagnostics.catalog.pages.fields import items_in, seconds_in
from diagnostics.catalog.services.prices import PriceInfo, add_price
from diagnostics.pricing.models import PriceSnapshot
from diagnostics.storage.models.events import Series
from holacache.catalog.prices import Price
from holacache_client.rules.errors import FieldError
from tenants.api.fields import validated
from tenants.web import formats
from tenants.web.base import filled
from tenants.web.forms import DAY_INPUT, Form, start_of
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, rate


class Prices(Tab):
    title, adds = "Prices", ("Add a price", "new-price")
    intro = "In US dollars per million tokens. To correct a price, add another from the same date."

    def tables(self) -> dict[str, Table]:
        headings = ["Model", "Provider", "From", "Service tier", "Input", "Read", "Write"]
        own = Table("Your prices", headings, "None. List prices are in force.", minor=(1, 2, 3, 6))
        shipped = Table("List prices in use", headings, "None has priced a call yet.", minor=(1, 2, 3, 6))
        for price in map(PriceInfo.of, PriceSnapshot.objects.order_by("provider", "model", "-id")):
            rates, start = price.per_million, price.effective_from
            (own if price.origin == "tenant" else shipped).add(
                Cell(price.model, note="Higher for long prompts" if price.tiers else ""),
                price.provider,
                Cell(start.isoformat(), "always" if start.year == 1970 else formats.moment(start)),
                price.service_tier,
                rate(rates.input),
                rate(rates.cache_read),
                ", ".join(
                    f"{formats.rate(each)} for {formats.duration(ttl)}" for ttl, each in rates.cache_write.items()
                )
                or None,
            )
        return {"own": own, "shipped": shipped}


class NewPrice(InSettings):
    title, submit = "Add a price", "Add"
    intro = "In US dollars per million tokens. Past calls are priced again."

    class form_class(Form):
        provider = forms.CharField()
        model = forms.CharField()
        input = forms.CharField()
        cache_read = forms.CharField(label="Read", required=False, help_text="Empty bills reads as input.")
        cache_write = forms.CharField(
            label="Write",
            required=False,
            help_text="A rate for each TTL, such as 5m=2.50; 1h=4. Empty bills writes as input.",
        )
        effective_from = forms.DateField(
            label="From", required=False, widget=DAY_INPUT, help_text="Empty for all calls so far, too."
        )

    def act(self, data: dict[str, Any]) -> HttpResponse:
        pairs = [word.partition("=") for word in items_in(data["cache_write"])]
        if not all(sign for _, sign, _ in pairs):
            raise FieldError("cache_write", "takes a rate for each TTL, with a decimal point, such as 5m=2.50; 1h=4")
        writes = {str(seconds_in("cache_write", ttl)): rate.strip().removeprefix("$") for ttl, _, rate in pairs}
        rates = filled({name: data[name].removeprefix("$") for name in ("input", "cache_read")}) | {
            "cache_write": writes
        }
        provider, model = data["provider"].lower(), data["model"]
        given = {"provider": provider, "model": model, "per_million": rates}
        fields = validated(
            pricing_api.NewPrice, given | {"effective_from": start_of(data["effective_from"]) or "1970-01-01"}
        )
        added = add_price(self.actor, fields.pop("provider"), fields.pop("model"), Price(**fields))
        own = map(PriceInfo.of, PriceSnapshot.objects.filter(provider=provider, model=model, fingerprint=None))
        warnings = []
        if later := [each.effective_from for each in own if each.effective_from > added.effective_from]:
            fix = "To correct that one, add a price from its date"
            warnings.append(FieldError("It", f"ends on {formats.moment(min(later))}, where a later one starts. {fix}"))
        if not Series.objects.filter(provider=provider, model=model).exists():
            warnings.append(FieldError("No call", "so far has named exactly that provider and model"))
        return self.done("The price is added.", warnings)
