"""Reading a policy: its entries, its history, and why a call is decided as it is."""

from typing import Any, NamedTuple

from django.utils import timezone

from diagnostics.storage.models.events import Series
from holacache_client.rules.decision import Decision, resolve
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Document, blocks
from holacache_client.rules.reasons import BYPASSES
from holacache_client.rules.settings import SETTINGS
from tenants.api.fields import Input, WholeNumber
from tenants.bundle.api import DecisionQuery
from tenants.bundle.services import build_bundle
from tenants.capabilities.services import tenant_catalog
from tenants.errors import Missing, Refused
from tenants.keys.names import ActorNames
from tenants.policy.api import PolicyVersion
from tenants.policy.edits import AGENT_FLAGS, Place
from tenants.policy.models import PolicyRevision
from tenants.policy.services import current_policy
from tenants.policy.warnings import in_words, policy_warnings, too_short_to_renew
from tenants.policy.yaml_text import difference, to_yaml
from tenants.web import formats
from tenants.web.base import Page, TenantPage
from tenants.web.errors import sentence
from tenants.web.tables import Cell, Table, when

# A choice: how many revisions the history shows before "Show all".
_REVISIONS_SHOWN = 10


class RevisionQuery(Input):
    revision = WholeNumber(required=False)


def _value_words(setting_name: str, value: Any) -> str:
    """A setting's value as the pages show it."""
    if isinstance(value, list | tuple):
        return ", ".join(value) or "none"
    if value is None:
        return "unset"
    if setting_name == "keep_alive_seconds" and not value:
        return "off"
    if setting_name in ("ttl_seconds", "keep_alive_seconds"):
        return formats.duration(value)
    return str(value).lower()


class AboutPolicy(TenantPage):
    """A page about one policy: that of the workspace which the query names, or else the tenant's."""

    section = "policy"

    @property
    def slug(self) -> str | None:
        """The workspace's slug, or None for the tenant's policy."""
        if self.named_workspace is None:
            return None
        return self.named_workspace.slug

    @property
    def layer_name(self) -> str:
        if self.slug:
            return f"the workspace {self.slug}"
        return "the whole tenant"

    def warnings_of(self, document: Document, before: Document | None = None) -> list[str]:
        return [in_words(warning, document) for warning in policy_warnings(self.named_workspace, document, before)]

    def version(self, revision: int) -> PolicyVersion:
        row = PolicyRevision.objects.filter(workspace=self.named_workspace, revision=revision).first()
        if row is None:
            raise Missing("revision")
        return PolicyVersion.of(row)


class Policy(AboutPolicy, Page):
    title = "Policy"
    template = "diagnostics/dashboard/policy.html"

    def context(self) -> dict[str, Any]:
        document = current_policy(self.named_workspace).document
        return {
            "entries": self._entries(document),
            "history": self._history(),
            "text": to_yaml(document),
            "warnings": self.warnings_of(document),
            "edit_defaults_url": self.action("edit-settings", workspace=self.slug),
            "new_entry_url": self.url("new-entry", workspace=self.slug),
            "edit_yaml_url": self.url("edit-yaml", workspace=self.slug),
            "why_url": self.url("why", workspace=self.slug),
        }

    def _history(self) -> Table:
        headings = ["Revision", "Time", "By"]
        table = Table(
            "History", headings, "This policy has never been saved.", shown=_REVISIONS_SHOWN, hidden_on_phone=(2,)
        )
        revisions = PolicyRevision.objects.filter(workspace=self.named_workspace).order_by("-revision")
        names = ActorNames()
        for index, row in enumerate(revisions.defer("document")):
            query = {"workspace": self.slug, "revision": row.revision}
            is_current = index == 0
            actions = {}
            if self.can_write and not is_current:
                actions["Roll back to this"] = self.url("edit-yaml", **query)
            table.add(
                Cell(row.revision, f"Revision {row.revision}", self.url("revision", **query)),
                when(row.created_at),
                names.of(row.actor),
                actions=actions,
            )
        return table

    def _entries(self, document: Document) -> Table:
        table = Table(
            "Entries",
            ["Agent", "Seat", "Model", "Settings"],
            "No entries. Everything is inherited, and the default is off.",
        )
        for block in blocks(document):
            self._add_entry(table, Place(block.agent, block.seat, block.target), block.settings, "settings")
        for agent, agent_node in document.get("agents", {}).items():
            flags = {name: agent_node[name] for name in AGENT_FLAGS if name in agent_node}
            if flags:
                self._add_entry(table, Place(agent), flags, "flags")
        return table

    def _add_entry(self, table: Table, place: Place, settings: dict[str, Any], kind: str) -> None:
        phrases = []
        for name, value in settings.items():
            label = name.replace("_seconds", "").replace("_", " ")
            phrases.append(f"{label}: {_value_words(name, value)}")
        actions = {}
        if self.can_write:
            actions["Edit"] = self.action("edit-settings", workspace=self.slug, **place._asdict())
            actions["Remove"] = self.url("edit-yaml", workspace=self.slug, remove=kind, **place._asdict())
        place_cells = [Cell(name, name or "any") for name in place]
        table.add(*place_cells, " · ".join(phrases) or "inherited", actions=actions)


class Revision(AboutPolicy, Page):
    """What one revision changed."""

    template = "diagnostics/dashboard/revision.html"
    needed_query = ("revision", "workspace")

    def context(self) -> dict[str, Any]:
        version = self.version(self.query(RevisionQuery).get("revision", 0))
        self.title = f"Revision {version.revision}"
        return {
            "version": version,
            "author": ActorNames().of(version.actor),
            "diff": difference(self._document_before(version.revision), version.document),
            "roll_back_url": self.url("edit-yaml", workspace=self.slug, revision=version.revision),
        }

    def _document_before(self, revision: int) -> Document:
        earlier = PolicyRevision.objects.filter(workspace=self.named_workspace, revision__lt=revision)
        previous = earlier.order_by("revision").last()
        if previous is None:
            return {}
        return PolicyVersion.of(previous).document


class _WhyField(NamedTuple):
    name: str
    value: str
    # The values that the workspace's events have had.
    suggestions: list[str]
    is_required: bool


class Why(Page):
    """The decision for one agent, seat and model, and which layer set each of its settings."""

    section = "policy"
    title = "Why?"
    template = "diagnostics/dashboard/why.html"

    def context(self) -> dict[str, Any]:
        fields = self._fields()
        if not self.request.GET.get("model"):
            return {"fields": fields}
        try:
            bundle = build_bundle(self.workspace.id).bundle
            decision = resolve(bundle, now=timezone.now(), **self.query(DecisionQuery))
        except Refused as refusal:
            return {"fields": fields, "errors": [sentence(error) for error in refusal.field_errors]}
        return {
            "fields": fields,
            "decision": decision,
            "decision_heading": _decision_heading(decision),
            "keep_alive_words": _keep_alive_words(decision),
            "settings": _resolved_settings(decision),
        }

    def _fields(self) -> list[_WhyField]:
        all_series = list(Series.objects.filter(workspace=self.workspace))
        fields = []
        for name in PolicyTarget._fields:
            seen = {getattr(series, name) for series in all_series} - {None}
            value = self.request.GET.get(name, "")
            fields.append(_WhyField(name, value, sorted(seen), is_required=name in ("provider", "model")))
        return fields


def _decision_heading(decision: Decision) -> str:
    if decision.will_cache:
        return "These calls are cached"
    gate = BYPASSES.get(decision.bypass_reason or "")
    if gate is None:
        return "Not cached: the breakpoints cannot be used"
    return f"Stopped at the gate “{decision.bypass_reason}”: {gate.label.lower()}"


def _keep_alive_words(decision: Decision) -> str:
    """Empty if none is in force. The decision's own explanation then says why, if one was asked for."""
    horizon = decision.keep_alive_seconds
    if not horizon:
        return ""
    capability = tenant_catalog().find(decision.provider, decision.model)
    default_ttl = capability.default_ttl_seconds if capability else None
    if problem := too_short_to_renew(decision.ttl_seconds or default_ttl, horizon):
        return f"No entry is kept alive: {problem}."
    return f"An agent that opts in keeps a session's entry alive for {formats.duration(horizon)} after its last call."


def _resolved_settings(decision: Decision) -> Table:
    table = Table("Resolved settings", ["Setting", "Value", "Set by"])
    for name in (*SETTINGS, "ambient"):
        source = decision.sources[name]
        layer, _, path = source.partition(":")
        table.add(name, _value_words(name, decision[name]), Cell(source, layer.capitalize(), note=path))
    return table
