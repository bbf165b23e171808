"""The resolver: from a bundle to whether, and how, one call may ask for caching."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from holacache_client.rules.bundle import Bundle, LiveConsent
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.documents import Document
from holacache_client.rules.events import BypassReason
from holacache_client.rules.layers import DEFAULT_SOURCE, MergedPolicy, Subject, merge_layers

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
    subject = Subject(provider, model, agent, seat)
    capability = bundle.catalog.find(provider, model)
    merged = merge_layers(subject, bundle.catalog, bundle.tenant_policy, bundle.workspace_policy, local)
    if capability:
        _fill_from(capability, merged)
    settings = merged.settings
    # A copy, since the layer's own list belongs to the bundle.
    settings["breakpoints"] = list(settings["breakpoints"])
    retention = capability.retention(settings["ttl_seconds"]) if capability else None
    consents = consents_for(bundle, subject.provider, subject.model, now)
    covering = sorted(consent.id for consent in consents if accepts_retention(consent.max_retention_seconds, retention))

    gates = dict(_closed_gates(merged, capability, prefix_tokens, _retention_gap(consents, retention)))
    bypass_reason = next(iter(gates), None)
    return Decision(
        **subject._asdict(),
        **settings,
        ambient=merged.ambient_source is not None,
        paid_write=merged.paid_write,
        marker=capability.marker if capability else None,
        max_breakpoints=capability.max_breakpoints if capability else None,
        retention_seconds=retention,
        consent_ids=covering,
        policy_revision=bundle.revision,
        privacy_revision=bundle.privacy_revision,
        emit_markers=bypass_reason is None,
        suppress_caching="ambient" in gates if "off" in gates else not _SUPPRESSING.isdisjoint(gates),
        bypass_reason=bypass_reason,
        explanation=gates[bypass_reason] if bypass_reason else _why_on(merged),
        sources=merged.sources | {"ambient": merged.ambient_source or DEFAULT_SOURCE},
    )


def _fill_from(capability: Capability, merged: MergedPolicy) -> None:
    settings, sources = merged.settings, merged.sources
    if settings["ttl_seconds"] is None or not capability.ttl_seconds:
        settings["ttl_seconds"], sources["ttl_seconds"] = capability.default_ttl_seconds, "capability"
    if settings["min_prefix_tokens"] is None or settings["min_prefix_tokens"] < capability.min_prefix_tokens:
        settings["min_prefix_tokens"], sources["min_prefix_tokens"] = capability.min_prefix_tokens, "capability"
    merged.paid_write = merged.paid_write or capability.paid_write


def consents_for(bundle: Bundle, provider: str, model: str, now: datetime) -> list[LiveConsent]:
    model = bundle.catalog.identity(provider, model)
    return [
        consent
        for consent in bundle.consents
        if consent.provider == provider
        and consent.workspace in (None, bundle.workspace.slug)
        and (consent.expires_at is None or now < consent.expires_at)
        and (consent.model is None or bundle.catalog.identity(consent.provider, consent.model) == model)
    ]


def accepts_retention(limit: int | None, retention: int | None) -> bool:
    return limit is None or (retention is not None and retention <= limit)


def _retention_gap(consents: list[LiveConsent], retention: int | None) -> str | None:
    if any(accepts_retention(consent.max_retention_seconds, retention) for consent in consents):
        return None
    if retention is None:
        return "How long the provider keeps a prefix is not known, so only a consent with no limit would cover it."
    if not consents:
        return f"No live consent covers this model. Grant one for at least {retention} seconds."
    longest = max(consent.max_retention_seconds or 0 for consent in consents)
    return f"The provider may keep a prefix for {retention} seconds, and the longest live consent allows {longest}."


def _closed_gates(
    merged: MergedPolicy, capability: Capability | None, prefix_tokens: int | None, retention_gap: str | None
) -> Iterator[tuple[BypassReason, str]]:
    """Every gate that applies, in the contract's order, with its explanation."""
    settings, sources = merged.settings, merged.sources
    ttl, reuses, minimum = settings["ttl_seconds"], settings["expected_reuses"], settings["min_prefix_tokens"]
    if settings["mode"] == "off":
        yield "off", _why_off(merged)
    if settings["mode"] == "disabled":
        yield "disabled", f"{sources['mode']} asks the provider not to cache."
    if capability is None:
        yield "capability", "The model is not in the catalog. Add a row or an alias for it."
    elif not capability.can_cache:
        yield "capability", "The model cannot cache."
    if retention_gap and not (capability and capability.caching == "none" and capability.origin == "shipped"):
        yield "retention", retention_gap
    if capability and capability.ttl_seconds and ttl not in capability.ttl_seconds:
        listed = ", ".join(map(str, capability.ttl_seconds))
        yield "ttl", f"{sources['ttl_seconds']} sets a TTL of {ttl} seconds, and the model takes only {listed}."
    if merged.ambient_source and merged.paid_write:
        yield "ambient", f"{merged.ambient_source} makes the agent ambient, and writes cost a premium on this model."
    if reuses is not None and merged.paid_write:
        needed = capability.reuses_to_break_even(ttl) if capability else 1
        if reuses < needed:
            yield "reuse", f"{sources['expected_reuses']} expects {reuses} reuses, and a write pays off from {needed}."
    if prefix_tokens is not None and minimum is not None and prefix_tokens < minimum:
        yield "size", f"The stable prefix is below the minimum of {minimum} tokens."


def _why_off(merged: MergedPolicy) -> str:
    if merged.unreadable_at:
        return f"{merged.unreadable_at} holds a value that this version does not know, so caching is off."
    if merged.sources["mode"] == DEFAULT_SOURCE:
        return "No policy turns caching on. Set the mode to automatic."
    return f"{merged.sources['mode']} turns caching off."


def _why_on(merged: MergedPolicy) -> str:
    return f"{merged.sources['mode']} sets the mode to {merged.settings['mode']}, and a live consent covers it."
