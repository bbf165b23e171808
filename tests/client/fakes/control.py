"""Stands in for the holacache server where a test must script its answers. Events pass the real reader."""

import gzip
import hashlib
import json
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from holacache_client.rules.bundle import Bundle, Identity, LiveConsent
from holacache_client.rules.event_versions import FIRST_VERSION_WITH_RENEWALS
from holacache_client.rules.events import EventReader
from holacache_client.rules.shipped_capabilities import SHIPPED
from tests.client.fakes.http import LocalServer

PROVIDERS = sorted({row.provider for row in SHIPPED})


def consents(seconds=None, name="c"):
    return [LiveConsent(id=f"{name}-{each}", provider=each, max_retention_seconds=seconds) for each in PROVIDERS]


def bundle_with(fields=None, **settings):
    bundle = Bundle(
        format=1,
        event_version=1,
        tenant=Identity("t-1", "acme"),
        workspace=Identity("w-1", "prod"),
        revision=1,
        epoch="e-1",
        privacy_revision=1,
        lease_seconds=900,
        poll_seconds=30,
        tenant_policy={"defaults": {"mode": "automatic", **settings}},
        workspace_policy={},
        consents=consents(),
        capabilities=SHIPPED,
        hashing_key="0123456789abcdef" * 4,
    )
    return replace(bundle, **fields or {})


def bundle_with_renewals(**settings):
    """Entries are kept alive for an hour, and the server is new enough to know a renewal."""
    return bundle_with({"event_version": FIRST_VERSION_WITH_RENEWALS}, keep_alive_seconds=3600, **settings)


class Control(LocalServer):
    def __init__(self):
        self.bundle, self.events, self.polls, self.posts = bundle_with(), [], [], []
        # Answers that replace the next real ones, and one that replaces all.
        self.policy_faults, self.event_faults, self.outage = [], [], None

    def change(self, **fields):
        self.bundle = replace(self.bundle, **{"revision": self.bundle.revision + 1} | fields)

    def settings(self, **settings):
        self.change(tenant_policy={"defaults": {"mode": "automatic", **settings}})

    def answer(self, path, headers, content):
        is_poll = path == "/api/v1/policy"
        (self.polls if is_poll else self.posts).append(headers)
        faults = self.policy_faults if is_poll else self.event_faults
        if self.outage or faults:
            return self.outage or faults.pop(0)
        if is_poll:
            body = msgspec.json.encode(self.bundle)
            etag = f'"{hashlib.sha256(body).hexdigest()}"'
            return (304, {}, b"") if headers.get("If-None-Match") == etag else (200, {"ETag": etag}, body)
        if path != "/api/v1/events":
            return 404, {}, {}
        sent, reader = json.loads(gzip.decompress(content))["events"], EventReader(datetime.now(UTC))
        self.events += [reader.read_with_usage(json.dumps(event).encode())[0] for event in sent]
        return 200, {}, {"accepted": len(sent), "duplicates": 0, "rejected": []}
