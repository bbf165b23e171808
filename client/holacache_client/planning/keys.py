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
# 64 bits keep any two keys of one provider account apart, and cost the prompt only a few tokens.
_TAG_DIGITS = 16
# Half of a digest is plenty, and an event has up to 32 of them.
HASH_BYTES = 16
# For segments that are hashed before any bundle has come. Anyone can compute those hashes, so they are never sent.
OFFLINE_KEY = ""

canonical_json = msgspec.json.Encoder(order="sorted").encode


class Scope(Struct, frozen=True):
    """Whose call it is."""

    principal: str | None = None
    session: str | None = None
    run: str | None = None
    profile: str | None = None
    # The tools whose results are tainted or restricted. They are no part of the key.
    sensitive_tools: frozenset[str] = frozenset()


def missing_from(scope: Scope, decision: Decision) -> list[str]:
    """The names that the settings call for and the call does not give."""
    needed = []
    if decision.sharing != "workspace":
        needed.append(decision.sharing)
    if decision.strategy == "within_run":
        needed.append("run")
    return [name for name in needed if getattr(scope, name) is None]


def key_parts(bundle: Bundle, decision: Decision, scope: Scope) -> dict[str, Any]:
    """What the reuse key is a hash of. Calls share cache entries only where all of it is equal."""
    parts = {
        "schema": KEY_SCHEMA,
        "tenant": bundle.tenant.id,
        "workspace": bundle.workspace.id,
        "provider": decision.provider,
        "model": decision.model,
        "settings": _keyed_settings(decision),
        "profile": scope.profile,
        "privacy_revision": bundle.privacy_revision,
        "consents": decision.consent_ids,
        "principal": None,
        "session": None,
        "run": None,
    }
    if decision.sharing != "workspace":
        parts["principal"] = scope.principal
    if decision.sharing == "session":
        parts["session"] = scope.session
    if decision.strategy == "within_run":
        parts["run"] = scope.run
    return parts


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
    """The parts of the key that the whole workspace shares."""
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
        link = b""
        for segment in segments:
            mac = self._keyed.copy()
            mac.update(link + segment)
            link = mac.digest()
            yield link
