"""Reuse keys, tags and segment hashes. `client/cases/keys.json` has vectors for each."""

import hashlib
import hmac
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision
from holacache_client.rules.settings import SETTINGS, KeyUse

KEY_SCHEMA = 1
_TAG_DIGITS = 16
# Half of a digest is plenty, and an event has up to 32 of them.
HASH_BYTES = 16

canonical_json = msgspec.json.Encoder(order="sorted").encode


class Scope(Struct, frozen=True):
    """Whose call it is."""

    principal: str | None = None
    session: str | None = None
    run: str | None = None
    profile: str | None = None


def missing_from(scope: Scope, decision: Decision) -> list[str]:
    """The names that the settings call for and the call does not give."""
    needed = [decision.sharing] if decision.sharing != "workspace" else []
    needed += ["run"] if decision.strategy == "within_run" else []
    return [name for name in needed if getattr(scope, name) is None]


def key_parts(bundle: Bundle, decision: Decision, scope: Scope) -> dict[str, Any]:
    return {
        "schema": KEY_SCHEMA,
        "tenant": bundle.tenant.id,
        "workspace": bundle.workspace.id,
        "provider": decision.provider,
        "model": decision.model,
        "settings": _keyed_settings(decision),
        "profile": scope.profile,
        "privacy_revision": bundle.privacy_revision,
        "consents": decision.consent_ids,
        "principal": scope.principal if decision.sharing != "workspace" else None,
        "session": scope.session if decision.sharing == "session" else None,
        "run": scope.run if decision.strategy == "within_run" else None,
    }


def _keyed_settings(decision: Decision) -> dict[str, Any]:
    keyed = {}
    for name, setting in SETTINGS.items():
        if setting.key_use is KeyUse.NEVER:
            continue
        value = getattr(decision, name)
        if setting.key_use is KeyUse.ALWAYS or value != setting.default:
            keyed[name] = value
    return keyed


def shared_parts(parts: dict[str, Any]) -> dict[str, Any]:
    return parts | {"principal": None, "session": None, "run": None}


def tag_for(reuse_key: str) -> str:
    return f"[cache:{reuse_key[:_TAG_DIGITS]}]"


class Hasher:
    """HMAC-SHA256 under a workspace's hashing key."""

    def __init__(self, hashing_key: str) -> None:
        self._keyed = hmac.new(hashing_key.encode(), digestmod=hashlib.sha256)

    def digest(self, value: object) -> str:
        mac = self._keyed.copy()
        mac.update(canonical_json(value))
        return mac.hexdigest()

    def chain(self, segments: Iterable[bytes]) -> Iterator[bytes]:
        """For each segment, the HMAC of the previous one's HMAC and its own canonical JSON."""
        link, fresh = b"", self._keyed.copy
        for segment in segments:
            mac = fresh()
            mac.update(link + segment)
            yield (link := mac.digest())
