"""The resolver: from a bundle to whether, and how, one call may ask for caching."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from holacache_client.rules.bundle import Bundle, LiveConsent
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.consents import CacheUse, accepts_retention, live_consents
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Document
from holacache_client.rules.events import BypassReason
from holacache_client.rules.gates import GateInputs, closed_gates
from holacache_client.rules.keep_alive import can_renew, horizon_in_force, retention_with_renewals
from holacache_client.rules.layers import CAPABILITY_SOURCE, DEFAULT_SOURCE, MergedPolicy, merge_layers

# Under these gates, leaving the request alone is not enough: the provider might cache it anyway.
_SUPPRESSING = frozenset({"disabled", "retention", "ambient", "reuse"})


class Decision(Struct, frozen=True, kw_only=True):
    """The resolved settings for one agent, seat and model, and whether its calls may carry cache markers."""

    provider: str
    model: str
    agent: str | None
    seat: str | None
    mode: str
    breakpoints: list[str]
    ttl_seconds: int | None
    min_prefix_tokens: int | None
    expected_reuses: int | None
    strategy: str
    sharing: str
    share_instructions: bool
    caller_markers: str
    # The value in force: 0 where the model cannot be renewed, or no one consent covers the time.
    keep_alive_seconds: int = 0
    ambient: bool
    paid_write: bool
    marker: str | None
    max_breakpoints: int | None
    retention_seconds: int | None
    consent_ids: list[str]
    policy_revision: int
    privacy_revision: int
    emit_markers: bool
    suppress_caching: bool
    bypass_reason: BypassReason | None
    explanation: str
    sources: dict[str, str]

    @property
    def will_cache(self) -> bool:
        """Whether a call that is long enough gets its markers. The planner bypasses breakpoints that it cannot use."""
        return self.emit_markers and not _breakpoints_problem(self.mode, self.breakpoints, self.max_breakpoints)

    def __getitem__(self, field: str) -> Any:
        """So that code written for the JSON of `/decision` reads this too."""
        return asdict(self)[field]


def resolve(
    bundle: Bundle,
    provider: str,
    model: str,
    *,
    now: datetime,
    agent: str | None = None,
    seat: str | None = None,
    prefix_tokens: int | None = None,
    local: Sequence[Document] = (),
) -> Decision:
    """Merge the bundle's layers and any `local` documents, then apply the gates. Pure: `now` is its only clock."""
    provider = provider.lower()
    target = PolicyTarget(agent, seat, provider, model)
    capability = bundle.catalog.find(provider, model)
    merged = merge_layers(target, bundle.catalog, bundle.tenant_policy, bundle.workspace_policy, local)
    if capability:
        _fill_from_capability(merged, capability)
    settings = merged.settings
    # A copy, since the layer's own list belongs to the bundle.
    settings["breakpoints"] = list(settings["breakpoints"])

    consents = consents_for(bundle, provider, model, now)
    inputs = GateInputs(
        capability=capability,
        mode=settings["mode"],
        ttl_seconds=settings["ttl_seconds"],
        consent_limits=[consent.max_retention_seconds for consent in consents],
        is_ambient=merged.ambient_source is not None,
        paid_write=merged.paid_write,
        expected_reuses=settings["expected_reuses"],
        prefix_tokens=prefix_tokens,
        min_prefix_tokens=settings["min_prefix_tokens"],
    )
    gates = closed_gates(inputs)
    bypass_reason = next(iter(gates), None)
    retention = inputs.retention
    covering = [consent.id for consent in consents if accepts_retention(consent.max_retention_seconds, retention)]
    explanation = _explain(bypass_reason, merged, inputs)
    asked_horizon = settings["keep_alive_seconds"] if bypass_reason is None else 0
    horizon = horizon_in_force(asked_horizon, capability, inputs.ttl_seconds, inputs.consent_limits)
    settings["keep_alive_seconds"] = horizon
    if horizon != asked_horizon:
        explanation += f" {_explain_no_renewals(asked_horizon, inputs)}"

    marker = max_breakpoints = None
    if capability:
        marker = capability.marker
        max_breakpoints = capability.max_breakpoints
    return Decision(
        **target._asdict(),
        **settings,
        ambient=inputs.is_ambient,
        paid_write=inputs.paid_write,
        marker=marker,
        max_breakpoints=max_breakpoints,
        retention_seconds=retention,
        consent_ids=sorted(covering),
        policy_revision=bundle.revision,
        privacy_revision=bundle.privacy_revision,
        emit_markers=bypass_reason is None,
        suppress_caching=_must_suppress(gates),
        bypass_reason=bypass_reason,
        explanation=explanation,
        sources=merged.sources | {"ambient": merged.ambient_source or DEFAULT_SOURCE},
    )


def consents_for(bundle: Bundle, provider: str, model: str, now: datetime) -> list[LiveConsent]:
    """The bundle's live consents for a model, whatever retention they allow."""
    return live_consents(bundle.consents, bundle.catalog, CacheUse(bundle.workspace.slug, provider, model), now)


def _fill_from_capability(merged: MergedPolicy, capability: Capability) -> None:
    """The model's default TTL and its minimum prefix apply where the policy sets none, or one that cannot be used."""
    settings = merged.settings
    if settings["ttl_seconds"] is None or not capability.ttl_seconds:
        settings["ttl_seconds"] = capability.default_ttl_seconds
        merged.sources["ttl_seconds"] = CAPABILITY_SOURCE
    if settings["min_prefix_tokens"] is None or settings["min_prefix_tokens"] < capability.min_prefix_tokens:
        settings["min_prefix_tokens"] = capability.min_prefix_tokens
        merged.sources["min_prefix_tokens"] = CAPABILITY_SOURCE
    merged.paid_write = merged.paid_write or capability.paid_write


def _must_suppress(gates: list[BypassReason]) -> bool:
    if "off" in gates:
        # Off leaves the request untouched. Only the guard for ambient agents overrides that.
        return "ambient" in gates
    return not _SUPPRESSING.isdisjoint(gates)


def _breakpoints_problem(mode: str | None, breakpoints: list[str], most: int | None) -> str | None:
    if mode != "expert" or not most:
        return None
    if not breakpoints:
        return "no layer names any breakpoints"
    if len(breakpoints) > most:
        return f"the model takes at most {most} breakpoints"
    return None


def _explain(gate: BypassReason | None, merged: MergedPolicy, inputs: GateInputs) -> str:
    """A sentence on why the first closed gate is closed, or why none is."""
    sources = merged.sources
    capability = inputs.capability
    if gate is None:
        most = capability.max_breakpoints if capability else None
        if problem := _breakpoints_problem(inputs.mode, merged.settings["breakpoints"], most):
            return f"{sources['mode']} sets the mode to expert, but {problem}, so calls are bypassed."
        return f"{sources['mode']} sets the mode to {inputs.mode}, and a live consent covers it."
    if gate == "off":
        return _explain_off(merged)
    if gate == "disabled":
        return f"{sources['mode']} asks the provider not to cache."
    if capability is None:
        return "The model is not in the catalog. Add a row or an alias for it."
    if gate == "capability":
        return "The model cannot cache."
    if gate == "retention":
        return _explain_retention(inputs)
    if gate == "ttl":
        offered = ", ".join(map(str, capability.ttl_seconds))
        chosen = f"{sources['ttl_seconds']} sets a TTL of {inputs.ttl_seconds} seconds"
        return f"{chosen}, and the model takes only {offered}."
    if gate == "ambient":
        return f"{merged.ambient_source} makes the agent ambient, and writes cost a premium on this model."
    if gate == "reuse":
        expected = f"{sources['expected_reuses']} expects {inputs.expected_reuses} reuses"
        return f"{expected}, and a write pays off from {inputs.reuses_to_break_even}."
    return f"The stable prefix is below the minimum of {inputs.min_prefix_tokens} tokens."


def _explain_off(merged: MergedPolicy) -> str:
    if merged.unreadable_at:
        return f"{merged.unreadable_at} holds a value that this version does not know, so caching is off."
    if merged.sources["mode"] == DEFAULT_SOURCE:
        return "No policy turns caching on. Set the mode to automatic."
    return f"{merged.sources['mode']} turns caching off."


def _explain_retention(inputs: GateInputs) -> str:
    retention = inputs.retention
    if retention is None:
        return "How long the provider keeps a prefix is not known, so only a consent with no limit would cover it."
    if not inputs.consent_limits:
        return f"No live consent covers this model. Grant one for at least {retention} seconds."
    longest = max(limit or 0 for limit in inputs.consent_limits)
    return f"The provider may keep a prefix for {retention} seconds, and the longest live consent allows {longest}."


def _explain_no_renewals(horizon: int, inputs: GateInputs) -> str:
    if not can_renew(inputs.capability):
        return "The model's entries cannot be kept alive."
    needed = retention_with_renewals(inputs.retention, horizon)
    return f"Entries are not kept alive, since that needs one consent for {needed} seconds."
