"""Reading a policy: its entries, its history, and why a call is decided as it is."""

from typing import Any

from django.utils import timezone

from diagnostics.storage.models.events import Series
from holacache_client.rules.decision import resolve
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Document, blocks
from holacache_client.rules.errors import FieldError
from holacache_client.rules.reasons import BYPASSES
from holacache_client.rules.settings import SETTINGS
from tenants.api.fields import Input, WholeNumber
from tenants.bundle.api import DecisionQuery
from tenants.bundle.services import build_bundle
from tenants.errors import Missing, Refused
from tenants.policy.api import PolicyVersion
from tenants.policy.models import PolicyRevision
from tenants.policy.services import current_policy
from tenants.policy.warnings import policy_warnings
from tenants.policy.yaml_text import difference, to_yaml
from tenants.web import formats
from tenants.web.base import InTenant, Page
from tenants.web.tables import Cell, Table, when


class RevisionQuery(Input):
    revision = WholeNumber(required=False)


def spelled(name: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(value) or "none"
    if value is None:
        return "unset"
    return formats.duration(value) if name == "ttl_seconds" else str(value).lower()


class AboutPolicy(InTenant):
    """About the document of the workspace that the query names, or else the tenant's."""

    section = "policy"

    @property
    def slug(self) -> str | None:
        return self.named_workspace.slug if self.named_workspace else None

    @property
    def layer_name(self) -> str:
        return f"the workspace {self.slug}" if self.slug else "the whole tenant"

    def version(self, revision: int) -> PolicyVersion:
        row = PolicyRevision.objects.filter(workspace=self.named_workspace, revision=revision).first()
        if row is None:
            raise Missing("revision")
        return PolicyVersion.of(row)


class Policy(AboutPolicy, Page):
    title, template = "Policy", "diagnostics/dashboard/policy.html"

    def context(self) -> dict[str, Any]:
        document = current_policy(self.named_workspace).document
        history = Table(
            "History", ["Revision", "Time", "By"], "This policy has never been saved.", shown=10, minor=(2,)
        )
        for row in (
            PolicyRevision.objects.filter(workspace=self.named_workspace).order_by("-revision").defer("document")
        ):
            named = {"workspace": self.slug, "revision": row.revision}
            actions = {"Roll back to this": self.url("edit-yaml", **named)} if self.can_write and history.rows else {}
            history.add(
                Cell(row.revision, f"Revision {row.revision}", self.url("revision", **named)),
                when(row.created_at),
                row.actor,
                actions=actions,
            )
        return {
            "entries": self._entries(document),
            "history": history,
            "text": to_yaml(document),
            "warnings": policy_warnings(self.named_workspace, document),
            "links": {
                "Edit defaults": self.action("edit-settings", workspace=self.slug),
                "Add an entry": self.url("new-entry", workspace=self.slug),
                "Edit as YAML": self.url("edit-yaml", workspace=self.slug),
            },
            "why_url": self.url("why", workspace=self.slug),
        }

    def _entries(self, document: Document) -> Table:
        table = Table(
            "Entries",
            ["Agent", "Seat", "Model", "Settings"],
            "No entries. Everything is inherited, and the default is off.",
        )

        def add(agent: str | None, seat: str | None, target: str | None, settings: dict[str, Any]) -> None:
            text = " · ".join(
                f"{name.replace('_seconds', '').replace('_', ' ')}: {spelled(name, value)}"
                for name, value in settings.items()
            )
            url = self.action("edit-settings", workspace=self.slug, agent=agent, seat=seat, target=target)
            places = (Cell(each, each or "any") for each in (agent, seat, target))
            table.add(*places, text or "inherited", actions={"Edit": url} if self.can_write else {})

        for block in blocks(document):
            add(block.agent, block.seat, block.target, block.settings)
        for agent, entry in document.get("agents", {}).items():
            if flags := {name: entry[name] for name in ("ambient", "unlisted_seats") if name in entry}:
                add(agent, None, None, flags)
        return table


class Revision(AboutPolicy, Page):
    template = "diagnostics/dashboard/revision.html"

    def context(self) -> dict[str, Any]:
        version = self.version(self.query(RevisionQuery).get("revision", 0))
        earlier = PolicyRevision.objects.filter(workspace=self.named_workspace, revision__lt=version.revision)
        before = earlier.order_by("revision").last()
        self.title = f"Revision {version.revision}"
        return {
            "version": version,
            "diff": difference(PolicyVersion.of(before).document if before else {}, version.document),
            "roll_back_url": self.url("edit-yaml", workspace=self.slug, revision=version.revision),
        }


class Why(Page):
    section, title, template = "policy", "Why?", "diagnostics/dashboard/why.html"

    def context(self) -> dict[str, Any]:
        series = list(Series.objects.filter(workspace=self.workspace))
        fields = [
            (name, self.request.GET.get(name, ""), sorted({getattr(each, name) for each in series} - {None}))
            for name in PolicyTarget._fields
        ]
        context: dict[str, Any] = {"fields": fields}
        if not self.request.GET.get("model"):
            return context
        try:
            decision = resolve(build_bundle(self.workspace.id).bundle, now=timezone.now(), **self.query(DecisionQuery))
        except Refused as refusal:
            return context | {"field_errors": list[FieldError](refusal.field_errors)}
        table = Table("Resolved settings", ["Setting", "Value", "Set by"])
        for name in (*SETTINGS, "ambient"):
            layer, _, path = decision.sources[name].partition(":")
            table.add(name, spelled(name, decision[name]), Cell(decision.sources[name], layer.capitalize(), note=path))
        return context | {"decision": decision, "gate": BYPASSES.get(decision.bypass_reason or ""), "settings": table}
