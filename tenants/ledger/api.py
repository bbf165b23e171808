"""The routes that list and export the ledger, and list the keys that sign exports."""

from typing import cast

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from django.conf import settings
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from holacache.audit.keyring import load_keyring
from tenants.api.downloads import JsonLines
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.schema import schema_of
from tenants.api.views import ApiView, TenantView, endpoint, json_response
from tenants.keys.roles import AUDITORS
from tenants.ledger.changes import AuditEntry
from tenants.ledger.exports import ledger_download
from tenants.ledger.models import LedgerEntry


class Audit(TenantView):
    @endpoint(AUDITORS, query=PageQuery)
    def get(self) -> Page[AuditEntry]:
        """List the ledger, oldest entry first."""
        return paginate(self, LedgerEntry.objects.all(), _as_stored, order="seq")


def _as_stored(entry: LedgerEntry) -> AuditEntry:
    """The stored JSON, byte for byte, so that what a reader hashes is what was hashed."""
    return cast(AuditEntry, msgspec.Raw(entry.canonical))


class AuditExport(TenantView):
    @endpoint(AUDITORS)
    def get(self) -> JsonLines:
        """Export the ledger.

        One entry a line, then a signed checkpoint. `holacache audit verify` checks it.
        """
        return ledger_download(self.caller.actor, self.caller.tenant_slug)


class SigningKey(msgspec.Struct):
    """An Ed25519 public key, as hex and as PEM."""

    public_key: str
    pem: str
    in_use: bool


class SigningKeys(ApiView):
    @extend_schema(
        summary="List the keys that sign exports", tags=["ledger"], responses={200: schema_of(Page[SigningKey])}
    )
    def get(self, request: Request) -> HttpResponse:
        keys = load_keyring(settings.SECRET_KEY).public_keys()
        # The first is the key that signs now.
        signing_keys = [SigningKey(key, _pem(key), in_use=key == keys[0]) for key in keys]
        return json_response(Page(signing_keys))


def _pem(key: str) -> str:
    public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key))
    return public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
