"""Settings: how each model caches."""

from typing import Any

from django import forms
from django.http import HttpResponse

from diagnostics.catalog.api.capabilities import ModelName, NewModel
from diagnostics.catalog.pages.fields import items_in, seconds_in
from diagnostics.catalog.services.capabilities import remove_model, save_model
from holacache_client.rules.capabilities import CACHING_KINDS, MARKERS
from tenants.api.fields import validated
from tenants.capabilities.services import tenant_catalog
from tenants.web import formats
from tenants.web.base import filled
from tenants.web.forms import Form
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, count


class Capabilities(Tab):
    title, adds = "Capabilities", ("Add a model or an alias", "new-capability")
    intro = "How each model caches. Your own rows come before the shipped ones."

    def tables(self) -> dict[str, Table]:
        headings = ["Provider", "Model", "Caching", "TTLs", "Minimum prefix", "Write premium"]
        own = Table("Your rows", headings, "None. The shipped catalog is in force.", minor=(3, 4, 5))
        shipped = Table("Shipped catalog", headings, minor=(3, 4, 5), shown=12)
        for row in tenant_catalog().rows:
            is_own = row.origin == "tenant"
            (own if is_own else shipped).add(
                row.provider,
                Cell(row.model, note=", ".join(row.aliases) if is_own else ""),
                row.caching,
                ", ".join(map(formats.duration, row.ttl_seconds)) or None,
                count(row.min_prefix_tokens),
                "yes" if row.paid_write else "no",
                actions=self.actions(remove=self.action("remove-capability", provider=row.provider, model=row.model))
                if is_own
                else {},
            )
        return {"own": own, "shipped": shipped}


_AS_SHIPPED = ("", "As shipped")


class NewCapability(InSettings):
    title = "Add a model or an alias"
    intro = "For a shipped model, what you leave empty stays as shipped. This replaces any row of yours for the model."

    class form_class(Form):
        provider = forms.CharField()
        model = forms.CharField()
        aliases = forms.CharField(
            required=False, help_text="Other ids for it, such as deployment names, with commas between."
        )
        caching = forms.ChoiceField(
            choices=[_AS_SHIPPED, *zip(CACHING_KINDS, CACHING_KINDS, strict=True)], required=False
        )
        marker = forms.ChoiceField(
            label="Dialect", choices=[_AS_SHIPPED, *zip(MARKERS, MARKERS, strict=True)], required=False
        )
        ttl_seconds = forms.CharField(label="TTLs", required=False, help_text="Such as 5m, 1h.")
        retention_seconds = forms.CharField(
            label="Retention", required=False, help_text="The longest that a prefix is kept, such as 24h."
        )
        min_prefix_tokens = forms.IntegerField(label="Minimum prefix", required=False)
        max_breakpoints = forms.IntegerField(label="Most markers", required=False)
        paid_write = forms.BooleanField(label="Writes cost a premium", required=False)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        ttls = [seconds_in("ttl_seconds", word) for word in items_in(data["ttl_seconds"])]
        kept = data["retention_seconds"] and seconds_in("retention_seconds", data["retention_seconds"])
        given = data | {
            "provider": data["provider"].lower(),
            "aliases": items_in(data["aliases"]) or None,
            "ttl_seconds": ttls or None,
            "retention_seconds": kept and dict.fromkeys(["default", *map(str, ttls)], kept),
            "paid_write": data["paid_write"] or None,
        }
        fields = validated(NewModel, filled(given))
        save_model(self.actor, fields.pop("provider"), fields.pop("model"), fields)
        return self.done("The row is saved.")


class RemoveCapability(InSettings):
    title, submit, is_dangerous = "Remove your row", "Remove", True

    def prepare(self) -> None:
        self.name = self.query(ModelName)
        self.intro = f"{self.name['model']} goes back to its shipped row, if it has one. Its events stay."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        remove_model(self.actor, **self.name)
        return self.done("The row is removed.")
