"""Whether a consent covers a call. `client/cases/consents.json` has the cases."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from holacache_client.rules.bundle import LiveConsent
from holacache_client.rules.capabilities import Capabilities, Capability


class CacheUse(NamedTuple):
    """Where caching happens. None stands for every workspace, or for every model of the provider."""

    workspace: str | None
    provider: str
    model: str | None


def covers(consent: LiveConsent, catalog: Capabilities, use: CacheUse, retention: int | None, time: datetime) -> bool:
    """Whether the consent lets the provider keep a prefix for `retention` seconds, for a call made at `time`."""
    return (
        applies_to(consent, catalog, use)
        and not has_expired(consent.expires_at, time)
        and accepts_retention(consent.max_retention_seconds, retention)
    )


def live_consents(
    consents: Iterable[LiveConsent], catalog: Capabilities, use: CacheUse, time: datetime
) -> list[LiveConsent]:
    """Those that cover the use at some retention, if only a short one."""
    return [consent for consent in consents if covers(consent, catalog, use, 0, time)]


def applies_to(consent: LiveConsent, catalog: Capabilities, use: CacheUse) -> bool:
    """Whether the consent names that workspace, provider and model. Any of a model's names stands for all of them."""
    if consent.provider != use.provider or consent.workspace not in (None, use.workspace):
        return False
    if consent.model is None:
        return True
    if use.model is None:
        return False
    return catalog.identity(use.provider, consent.model) == catalog.identity(use.provider, use.model)


def has_expired(expires_at: datetime | None, time: datetime) -> bool:
    return expires_at is not None and expires_at <= time


def accepts_retention(limit: int | None, retention: int | None) -> bool:
    """A retention of None is one that is not known. Only a consent with no limit accepts that."""
    if limit is None:
        return True
    return retention is not None and retention <= limit


def retention_of_marker(capability: Capability | None, ttl_seconds: int | None) -> int | None:
    """How long the provider may keep a prefix that was marked with this TTL, even one that the model does not list."""
    if capability is None:
        return None
    retention = capability.retention(ttl_seconds or None)
    if retention is None:
        return None
    return max(retention, ttl_seconds or 0)
