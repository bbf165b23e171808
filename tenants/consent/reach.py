"""What a consent really covers, by the gates that decide a call."""

from difflib import get_close_matches

from holacache_client.rules.bundle import LiveConsent
from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.durations import spell_duration
from holacache_client.rules.gates import GateInputs, closed_gates


def provider_problem(catalog: Capabilities, provider: str) -> str | None:
    """A sentence if the catalog has no such provider."""
    providers = list(dict.fromkeys(row.provider for row in catalog.rows))
    if provider in providers:
        return None
    # People often give the name of the models, such as gemini or claude.
    by_models = [row.provider for row in catalog.rows if row.model.startswith(provider)]
    suggestions = get_close_matches(provider, providers) or by_models
    return f"The catalog has no provider “{provider}”, so this covers no known model.{_did_you_mean(suggestions)}"


def consent_problem(catalog: Capabilities, consent: LiveConsent) -> str | None:
    """A sentence if the consent lets fewer models cache than it seems to."""
    provider = consent.provider
    if problem := provider_problem(catalog, provider):
        return problem
    rows = [row for row in catalog.rows if row.provider == provider]
    if model := consent.model:
        named = catalog.find(provider, model)
        if named is None:
            suggestions = [row.model for row in rows if model.lower() in row.model]
            return f"The catalog has no model “{model}”, so this covers no known model.{_did_you_mean(suggestions)}"
        rows = [named]
    caching = [row for row in rows if row.can_cache]
    uncovered = [row for row in caching if not is_covered(row, consent.max_retention_seconds)]
    if not uncovered:
        return None
    first = uncovered[0]
    kept_for = "a time that is not known"
    if retention := first.retention(None):
        kept_for = spell_duration(retention)
    cause = f"{first.model} may keep a prefix for {kept_for}"
    if len(uncovered) == len(caching):
        return f"No call will cache under this consent: {cause}."
    return f"{len(uncovered)} of {len(caching)} models will not cache under this consent. For example, {cause}."


def is_covered(row: Capability, limit: int | None) -> bool:
    """Whether a consent with this limit on retention lets the model cache, at any of its TTLs."""
    ttls = (*row.ttl_seconds, row.default_ttl_seconds)
    return any(
        "retention" not in closed_gates(GateInputs(row, ttl_seconds=ttl, consent_limits=[limit])) for ttl in ttls
    )


def _did_you_mean(suggestions: list[str]) -> str:
    if not suggestions:
        return ""
    return f" Did you mean {suggestions[0]}?"
