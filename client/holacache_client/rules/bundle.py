"""The bundle: all that an agent needs to decide how to cache, with no further request."""

from copy import deepcopy
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.documents import Document, blocks
from holacache_client.rules.settings import SETTINGS

BUNDLE_FORMAT = 1
_POLICY_FIELDS = ("tenant_policy", "workspace_policy")


class Identity(Struct, frozen=True):
    """A tenant or a workspace. A slug can be used again after a deletion; an id cannot."""

    id: str
    slug: str


class LiveConsent(Struct, frozen=True, kw_only=True):
    """Permission for a provider to keep prefixes. A null retention accepts any, even an unknown one."""

    id: str
    provider: str
    workspace: str | None = None
    model: str | None = None
    max_retention_seconds: int | None
    expires_at: Annotated[datetime, Meta(tz=True)] | None = None


class OptionalSetting(Struct, frozen=True):
    """A setting that a client ignores if it does not know it. `path` leads from the bundle to its block of settings."""

    path: Annotated[list[str], Meta(min_length=2)]
    name: str
    value: Any


class Bundle(Struct, frozen=True, kw_only=True, dict=True):
    """One workspace's policy, live consents and capabilities."""

    format: int
    event_version: int
    tenant: Identity
    workspace: Identity
    revision: int
    epoch: str
    privacy_revision: int
    lease_seconds: int
    poll_seconds: int
    tenant_policy: dict[str, Any]
    workspace_policy: dict[str, Any]
    consents: list[LiveConsent]
    capabilities: list[Capability]
    hashing_key: str
    optional_settings: list[OptionalSetting] | UnsetType = UNSET

    @cached_property
    def catalog(self) -> Capabilities:
        return Capabilities(self.capabilities)

    def __repr__(self) -> str:
        # The hashing key must not reach a log.
        return f"<Bundle {self.tenant.slug}/{self.workspace.slug} revision {self.revision}>"


def parse_bundle(text: bytes | str) -> Bundle:
    """Read the body of `GET /policy`. Raises ValueError if it is no bundle that this version understands."""
    try:
        bundle = msgspec.json.decode(text, type=Bundle)
    except msgspec.DecodeError as error:
        raise ValueError(f"not a holacache bundle: {error}") from None
    if bundle.format != BUNDLE_FORMAT:
        raise ValueError(f"the bundle has format {bundle.format}, and this client reads format {BUNDLE_FORMAT}")
    return _with_optional_settings_put_back(bundle)


def with_optional_settings_apart(bundle: Bundle) -> Bundle:
    """The bundle as it is served: its policies hold no setting that an old client may ignore, and would trip over."""
    policies = _copy_of_policies(bundle)
    optional: list[OptionalSetting] = []
    for field, document in policies.items():
        for block in blocks(document):
            path = [field, *block.keys]
            names = [name for name in block.settings if SETTINGS[name].may_be_ignored]
            for name in names:
                optional.append(OptionalSetting(path, name, _node_at(policies, path).pop(name)))
    return replace(bundle, **policies, optional_settings=optional or UNSET)


def _with_optional_settings_put_back(bundle: Bundle) -> Bundle:
    """Those that this version knows go back into the policies, so that they are layered like any other setting."""
    if bundle.optional_settings is UNSET:
        return bundle
    policies = _copy_of_policies(bundle)
    for optional in bundle.optional_settings:
        setting = SETTINGS.get(optional.name)
        if setting and setting.may_be_ignored and setting.type.accepts(optional.value):
            _node_at(policies, optional.path)[optional.name] = optional.value
    return replace(bundle, **policies, optional_settings=UNSET)


def _copy_of_policies(bundle: Bundle) -> dict[str, Document]:
    return {field: deepcopy(getattr(bundle, field)) for field in _POLICY_FIELDS}


def _node_at(policies: dict[str, Document], path: list[str]) -> Document:
    node: Document = policies
    for key in path:
        if not isinstance(node.get(key), dict):
            raise ValueError("not a holacache bundle: an optional setting's path leads nowhere")
        node = node[key]
    return node
