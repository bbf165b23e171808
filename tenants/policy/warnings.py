"""Where a valid document will not do what it seems to."""

from collections.abc import Iterator
from itertools import product

from django.utils import timezone

from holacache_client.rules.capabilities import Capability
from holacache_client.rules.consents import CacheUse, live_consents
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Block, Document, blocks
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import BypassReason
from holacache_client.rules.gates import GateInputs, closed_gates
from holacache_client.rules.keep_alive import (
    can_renew,
    horizon_in_force,
    most_renewals,
    renewal_interval,
    retention_with_renewals,
)
from holacache_client.rules.layers import merge_layers
from holacache_client.rules.settings import SETTINGS, SWITCHED_ON
from tenants.capabilities.services import tenant_catalog
from tenants.consent.services import live_terms
from tenants.policy.edits import Place
from tenants.policy.overrides import overridden_changes, reaches
from tenants.policy.services import current_policy
from tenants.workspaces.models import Workspace


def policy_warnings(
    workspace: Workspace | None, document: Document, before: Document | None = None
) -> list[FieldError]:
    """The warnings for a workspace's document or, with none given, the tenant's. `before` is what it replaces."""
    if workspace:
        tenant_document = current_policy(None).document
        warnings = list(_overridden_locks(tenant_document, document))
        if "caller_markers" not in tenant_document.get("locked", []):
            warnings += _markers_kept_over_a_lock(tenant_document, document)
    else:
        tenant_document = {}
        warnings = [*_locks_over_workspaces(document), *_leaks_in_a_ttl_lock(document)]
    all_blocks = [*blocks(tenant_document), *blocks(document)]
    names_breakpoints = any(block.settings.get("breakpoints") for block in all_blocks)
    layers = (tenant_document, document) if workspace else (document, {})
    checker = _BlockChecker(workspace, layers, names_breakpoints)
    for block in blocks(document):
        warnings += checker.warnings(block)
    if before is not None:
        warnings += overridden_changes(workspace, before, document)
    return warnings


def in_words(warning: FieldError, document: Document) -> str:
    """A warning as a sentence that names its entry as the forms do, and not by its path."""
    subject = warning.field
    for block in blocks(document):
        entry = Place(block.agent, block.seat, block.target).words
        name = warning.field.removeprefix(f"{block.path}.")
        if warning.field == block.path:
            subject = f"The entry for {entry}"
        elif name in SETTINGS:
            subject = f"“{SETTINGS[name].title}” for {entry}"
    if warning.field == "locked":
        subject = "The list of locked settings"
    return f"{subject} {warning.detail}."


def _overridden_locks(tenant_document: Document, document: Document) -> Iterator[FieldError]:
    """The settings of a workspace's document that the tenant's document locks."""
    locked = tenant_document.get("locked", [])
    for block in blocks(document):
        for name in block.settings:
            if name in locked:
                yield FieldError(f"{block.path}.{name}", "is locked by the tenant's policy, so it has no effect")
    for agent, entry in document.get("agents", {}).items():
        if entry.get("unlisted_seats") == "off" and "mode" in locked:
            cause = "has no effect, because the tenant's policy locks the mode"
            yield FieldError(f"agents.{agent}.unlisted_seats", cause)


def _locks_over_workspaces(document: Document) -> Iterator[FieldError]:
    """The settings of any workspace that this document, the tenant's, would lock."""
    if not document.get("locked"):
        return
    for workspace in Workspace.objects.order_by("slug"):
        for overridden in _overridden_locks(document, current_policy(workspace).document):
            yield FieldError("locked", f"overrides {overridden.field} in the workspace {workspace.slug}")


def _leaks_in_a_ttl_lock(document: Document) -> Iterator[FieldError]:
    """Where this document, the tenant's, locks the TTL and yet an agent's own markers would keep theirs."""
    locked = document.get("locked", [])
    if "ttl_seconds" not in locked:
        return
    all_blocks = list(blocks(document))
    replacing = [block for block in all_blocks if block.settings.get("caller_markers") == "replace"]
    # With no TTL set, the lock holds every call to its model's default.
    with_a_ttl = [block for block in all_blocks if "ttl_seconds" in block.settings] or [Block((), {})]
    if not all(any(reaches(outer, block) for outer in replacing) for block in with_a_ttl):
        yield FieldError(
            "locked",
            "has ttl_seconds, but markers that an agent sets itself are kept, and their TTL overrides it."
            " To enforce it, set caller_markers to replace, and lock that too",
        )
        return
    yield from _markers_kept_over_a_lock(document, document)
    if "caller_markers" in locked:
        return
    for workspace in Workspace.objects.order_by("slug"):
        for kept in _markers_kept_over_a_lock(document, current_policy(workspace).document):
            cause = f"has ttl_seconds, but in the workspace {workspace.slug}, {kept.field} {kept.detail}"
            yield FieldError("locked", cause)


def _markers_kept_over_a_lock(tenant_document: Document, document: Document) -> Iterator[FieldError]:
    """The places where a document keeps agents' own markers, although the tenant's document locks the TTL."""
    if "ttl_seconds" not in tenant_document.get("locked", []):
        return
    for block in blocks(document):
        if block.settings.get("caller_markers") == "keep":
            cause = "is keep, so the TTL of an agent's own markers overrides the locked ttl_seconds"
            yield FieldError(f"{block.path}.caller_markers", cause)


class _BlockChecker:
    """Checks each block of settings against the catalog and the live consents."""

    def __init__(self, workspace: Workspace | None, layers: tuple[Document, Document], names_breakpoints: bool) -> None:
        """`layers` are the tenant's document and the workspace's."""
        self._layers = layers
        self._now = timezone.now()
        self._catalog = tenant_catalog()
        self._consents = live_terms(workspace, self._now)
        self._names_breakpoints = names_breakpoints
        self._workspaces = self._workspaces_reached(workspace)
        self._consented_rows = self._rows_with_a_consent()

    def _workspaces_reached(self, workspace: Workspace | None) -> set[str | None]:
        """The slugs of the workspaces that the document reaches. None stands for all with no consent of their own."""
        if workspace:
            return {workspace.slug}
        slugs = {consent.workspace for consent in self._consents}
        without_own_consent = Workspace.objects.exclude(slug__in=slugs - {None})
        if not without_own_consent.exists():
            slugs.discard(None)
        return slugs

    def warnings(self, block: Block) -> Iterator[FieldError]:
        # An empty provider stands for all of them.
        provider, _, model = (block.target or "/*").partition("/")
        if model == "*":
            rows = [row for row in self._consented_rows if provider in ("", row.provider)]
        elif row := self._catalog.find(provider, model):
            rows = [row]
        else:
            yield FieldError(block.path, "names a model that is not in the catalog, so its calls are bypassed")
            return
        mode = block.settings.get("mode")
        if mode in SWITCHED_ON:
            for cause in self._consent_problems(provider, rows):
                yield FieldError(f"{block.path}.mode", cause)
        if mode == "expert" and not self._names_breakpoints:
            yield FieldError(f"{block.path}.mode", "is expert, but no layer names any breakpoints")
        rows_by_provider: dict[str, list[Capability]] = {}
        for row in rows:
            rows_by_provider.setdefault(row.provider, []).append(row)
        for provider_rows in rows_by_provider.values():
            yield from self._beyond_capabilities(block, provider_rows)
            yield from self._idle_keep_alives(block, provider_rows)

    def _rows_with_a_consent(self) -> list[Capability]:
        """The catalog rows of the models that can cache and have a consent.

        A block that names no model is checked against only these, or it would warn of providers that nobody uses.
        """
        whole_providers = {consent.provider for consent in self._consents if consent.model is None}
        names = [(row.provider, row.model) for row in self._catalog.rows if row.provider in whole_providers]
        names += [(consent.provider, consent.model) for consent in self._consents if consent.model]
        rows = {}
        for provider, model in names:
            row = self._catalog.find(provider, model)
            if row and row.can_cache:
                rows[row.provider, row.model] = row
        return list(rows.values())

    def _consent_problems(self, provider: str, rows: list[Capability]) -> Iterator[str]:
        has_a_consent = any(provider in ("", consent.provider) for consent in self._consents)
        uncovered = [row for row in rows if self._workspaces and not self._is_ever_covered(row)]
        if not has_a_consent or (rows and uncovered == rows):
            yield "caches nothing until a consent is granted"
        elif uncovered:
            yield f"caches nothing on {_named(uncovered)}, whose retention no consent covers"

    def _is_ever_covered(self, row: Capability) -> bool:
        """Whether a consent lets the model cache in some workspace, at some TTL."""
        choices = product((*row.ttl_seconds, row.default_ttl_seconds), self._workspaces)
        return any("retention" not in self._closed_gates(row, ttl, workspace) for ttl, workspace in choices)

    def _beyond_capabilities(self, block: Block, rows: list[Capability]) -> Iterator[FieldError]:
        """The block's settings that these models, all of one provider, cannot follow."""
        ttl = block.settings.get("ttl_seconds")
        if ttl is not None:
            for cause in self._ttl_problems(ttl, rows):
                yield FieldError(f"{block.path}.ttl_seconds", cause)
        breakpoints = block.settings.get("breakpoints", ())
        if limited := [row for row in rows if 0 < row.max_breakpoints < len(breakpoints)]:
            cause = f"are too many for {_named(limited)}, so those calls are bypassed"
            yield FieldError(f"{block.path}.breakpoints", cause)
        minimum = block.settings.get("min_prefix_tokens")
        if minimum is not None and all(minimum < row.min_prefix_tokens for row in rows):
            yield FieldError(f"{block.path}.min_prefix_tokens", f"is below the minimum of {_named(rows)}, which stands")

    def _ttl_problems(self, ttl: int, rows: list[Capability]) -> Iterator[str]:
        if lacking := [row for row in rows if "ttl" in closed_gates(GateInputs(row, ttl_seconds=ttl))]:
            yield f"is not offered by {_named(lacking)}, so those calls are bypassed"
        if not any(row.ttl_seconds for row in rows):
            yield f"is ignored by {_named(rows)}, where no TTL can be chosen"
        offering = [row for row in rows if ttl in row.ttl_seconds]
        if uncovered := [row for row in offering if self._outlasts_consent(row, ttl)]:
            yield f"needs a longer retention than any consent gives {_named(uncovered)}, so those calls are bypassed"

    def _idle_keep_alives(self, block: Block, rows: list[Capability]) -> Iterator[FieldError]:
        """Where no renewal can be sent, by the block's own horizon or by its TTL under an inherited one."""
        own_horizon = block.settings.get("keep_alive_seconds")
        if own_horizon is None and "ttl_seconds" not in block.settings:
            return
        rows_by_problem: dict[str, list[Capability]] = {}
        for row in rows:
            target = PolicyTarget(block.agent, block.seat, row.provider, row.model)
            settings = merge_layers(target, self._catalog, *self._layers).settings
            horizon = settings["keep_alive_seconds"]
            if own_horizon is None:
                is_cause = can_renew(row) and settings["ttl_seconds"] == block.settings["ttl_seconds"]
            else:
                is_cause = horizon == own_horizon
            if horizon and is_cause and (problem := self._keep_alive_problem(row, settings["ttl_seconds"], horizon)):
                rows_by_problem.setdefault(problem, []).append(row)
        for problem, affected in rows_by_problem.items():
            if own_horizon is None:
                yield FieldError(f"{block.path}.ttl_seconds", f"stops keep-alives on {_named(affected)}: {problem}")
            else:
                yield FieldError(f"{block.path}.keep_alive_seconds", f"has no effect on {_named(affected)}: {problem}")

    def _keep_alive_problem(self, row: Capability, ttl: int | None, horizon: int) -> str | None:
        if not can_renew(row):
            return "its entries cannot be renewed"
        if problem := too_short_to_renew(ttl or row.default_ttl_seconds, horizon):
            return problem
        for workspace in self._workspaces:
            limits = self._consent_limits(row, workspace)
            # Where nothing is cached at all, other warnings say so.
            is_cached = "retention" not in self._closed_gates(row, ttl, workspace)
            if is_cached and not horizon_in_force(horizon, row, ttl, limits):
                return f"that needs one consent for {retention_with_renewals(row.retention(ttl), horizon)} seconds"
        return None

    def _outlasts_consent(self, row: Capability, ttl: int) -> bool:
        """Whether the TTL needs a longer retention than the consents give, in any workspace.

        A workspace with no consent for the provider does not count, since it gets the warning on `mode`.
        """
        consented = {consent.workspace for consent in self._consents if consent.provider == row.provider}
        # A consent with no workspace reaches them all.
        workspaces = [workspace for workspace in self._workspaces if None in consented or workspace in consented]
        return any("retention" in self._closed_gates(row, ttl, workspace) for workspace in workspaces)

    def _closed_gates(self, row: Capability, ttl: int | None, workspace: str | None) -> list[BypassReason]:
        return closed_gates(GateInputs(row, ttl_seconds=ttl, consent_limits=self._consent_limits(row, workspace)))

    def _consent_limits(self, row: Capability, workspace: str | None) -> list[int | None]:
        use = CacheUse(workspace, row.provider, row.model)
        consents = live_consents(self._consents, self._catalog, use, self._now)
        return [consent.max_retention_seconds for consent in consents]


def too_short_to_renew(ttl: int | None, horizon: int) -> str | None:
    """Why no renewal falls within the horizon. None if one does."""
    if not ttl or most_renewals(ttl, horizon):
        return None
    return f"the first renewal would come after {renewal_interval(ttl)} seconds, and keep-alives end after {horizon}"


def _named(rows: list[Capability]) -> str:
    """The models in a few words: the first, and how many more."""
    first = f"{rows[0].provider}/{rows[0].model}"
    if len(rows) == 1:
        return first
    return f"{first} and {len(rows) - 1} more"
