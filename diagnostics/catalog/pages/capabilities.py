"""Settings: how each model caches."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.http import HttpResponse
from django.template.defaultfilters import yesno

from diagnostics.catalog.api.capabilities import ModelName, NewModel
from diagnostics.catalog.pages.fields import items_in, seconds_in
from diagnostics.catalog.services.capabilities import remove_model, save_model
from holacache_client.rules.capabilities import CACHING_KINDS, MARKERS, Capability
from tenants.api.fields import validated
from tenants.capabilities.models import CapabilityRow
from tenants.capabilities.services import tenant_catalog
from tenants.web import formats
from tenants.web.actions import without_blanks
from tenants.web.forms import Form
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, count

# A choice: how many shipped rows show before "Show all".
_SHIPPED_ROWS_SHOWN = 12


class Capabilities(Tab):
    title = "Capabilities"
    adds = ("Add a model or an alias", "new-capability")
    intro = "How each model caches. Your own rows come before the shipped ones."

    def tables(self) -> dict[str, Table]:
        headings = ["Provider", "Model", "Caching", "TTLs", "Minimum prefix", "Write premium"]
        own = Table("Your rows", headings, "None. The shipped catalog is in force.", hidden_on_phone=(3, 4, 5))
        shipped = Table("Shipped catalog", headings, hidden_on_phone=(3, 4, 5), shown=_SHIPPED_ROWS_SHOWN)
        for row in tenant_catalog().rows:
            if row.origin == "tenant":
                remove_url = self.action("remove-capability", provider=row.provider, model=row.model)
                own.add(*_cells(row, note=", ".join(row.aliases)), actions=self.actions(remove=remove_url))
            else:
                shipped.add(*_cells(row))
        return {"own": own, "shipped": shipped}


def _cells(row: Capability, note: str = "") -> list[Cell]:
    ttls = ", ".join(formats.duration(ttl) for ttl in row.ttl_seconds)
    return [
        Cell(row.provider),
        Cell(row.model, note=note),
        Cell(row.caching),
        Cell(ttls or None),
        count(row.min_prefix_tokens),
        Cell(yesno(row.paid_write, "yes,no")),
    ]


def _or_as_it_is(names: Iterable[str]) -> list[tuple[str, str]]:
    """The choices of a field that may be left empty."""
    choices = [(name, name) for name in names]
    return [("", "As it is"), *choices]


class CapabilityForm(Form):
    provider = forms.CharField()
    model = forms.CharField()
    aliases = forms.CharField(
        required=False, help_text="Other ids for it, such as deployment names, with commas between."
    )
    caching = forms.ChoiceField(choices=_or_as_it_is(CACHING_KINDS), required=False)
    marker = forms.ChoiceField(label="Dialect", choices=_or_as_it_is(MARKERS), required=False)
    ttl_seconds = forms.CharField(label="TTLs", required=False, help_text="Such as 5m, 1h.")
    retention_seconds = forms.CharField(
        label="Retention", required=False, help_text="The longest that a prefix is kept, such as 24h."
    )
    min_prefix_tokens = forms.IntegerField(label="Minimum prefix", required=False)
    max_breakpoints = forms.IntegerField(label="Most markers", required=False)
    paid_write = forms.BooleanField(label="Writes cost a premium", required=False)


class NewCapability(InSettings):
    title = "Add a model or an alias"
    intro = "What you leave empty stays as it is, in your own row or else as shipped. Aliases are added to any others."
    form_class = CapabilityForm

    def act(self, data: dict[str, Any]) -> HttpResponse:
        ttls = [seconds_in("ttl_seconds", item) for item in items_in(data["ttl_seconds"])]
        present = tenant_catalog().find(data["provider"].lower(), data["model"])
        present_ttls = list(present.ttl_seconds) if present else []
        # The API's checks are used, so the form's data becomes a body for it. None leaves a field out.
        body = data | {
            "provider": data["provider"].lower(),
            "aliases": items_in(data["aliases"]) or None,
            "ttl_seconds": ttls or None,
            "retention_seconds": _retention_by_ttl(data["retention_seconds"], ttls or present_ttls),
            "paid_write": data["paid_write"] or None,
        }
        fields = validated(NewModel, _added_to_own_row(without_blanks(body)))
        provider = fields.pop("provider")
        model = fields.pop("model")
        save_model(self.actor, provider, model, fields)
        return self.done("The row is saved.")


def _added_to_own_row(body: dict[str, Any]) -> dict[str, Any]:
    row = CapabilityRow.objects.filter(provider=body["provider"], model=body["model"]).first()
    if row is None:
        return body
    aliases = [*row.fields.get("aliases", []), *body.get("aliases", [])]
    return {**row.fields, **body, "aliases": list(dict.fromkeys(aliases))}


def _retention_by_ttl(text: str, ttls: list[int]) -> dict[str, int] | None:
    """The form's one retention, given to the default and to each TTL."""
    if not text:
        return None
    seconds = seconds_in("retention_seconds", text)
    ttl_names = [str(ttl) for ttl in ttls]
    return dict.fromkeys(["default", *ttl_names], seconds)


class RemoveCapability(InSettings):
    title = "Remove your row"
    submit = "Remove"
    is_dangerous = True

    def prepare(self) -> None:
        self.name = self.query(ModelName)
        self.intro = f"{self.name['model']} goes back to its shipped row, if it has one. Its events stay."
        row = CapabilityRow.objects.filter(**self.name).first()
        if row and row.fields.get("aliases"):
            aliases = ", ".join(row.fields["aliases"])
            self.intro += f" Its aliases go too, and their calls lose the model's prices and caching: {aliases}."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        remove_model(self.actor, **self.name)
        return self.done("The row is removed.")
