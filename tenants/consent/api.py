"""The routes that list, grant and revoke consents."""

from msgspec import UNSET
from msgspec.structs import replace
from rest_framework.serializers import RegexField

from tenants.api.fields import (
    OPTIONAL,
    Input,
    ModelId,
    Provider,
    Text,
    Time,
    WebAddress,
    WholeNumber,
    WorkspaceSlug,
)
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.capabilities.services import tenant_catalog
from tenants.consent.models import TEXT_LENGTH, URL_LENGTH, Consent
from tenants.consent.reach import consent_problem
from tenants.consent.services import ConsentRecord, find_consent, grant_consent, record_of, revoke_consent
from tenants.keys.roles import READERS, WRITERS


class NewConsent(Input):
    provider = Provider()
    workspace = WorkspaceSlug(**OPTIONAL, help_text="None means the whole tenant.")
    model = ModelId(**OPTIONAL, help_text="None means all of the provider's models.")
    max_retention_seconds = WholeNumber(
        allow_null=True,
        help_text="How long a prefix may be kept after its last use. Null accepts any time, even an unknown one.",
        error_messages={"required": "is required: a number of seconds, or null to accept any retention"},
    )
    notice_url = WebAddress(**OPTIONAL, max_length=URL_LENGTH, help_text="The provider's notice that was agreed to.")
    notice_version = Text(**OPTIONAL, max_length=TEXT_LENGTH)
    notice_sha256 = RegexField(r"^[0-9a-fA-F]{64}$", **OPTIONAL, error_messages={"invalid": "must be 64 hex digits"})
    approved_by = Text(**OPTIONAL, max_length=TEXT_LENGTH)
    expires_at = Time(**OPTIONAL)


class Consents(TenantView):
    @endpoint(READERS, query=PageQuery)
    def get(self) -> Page[ConsentRecord]:
        """List consents, lapsed and revoked ones included."""
        return paginate(self, Consent.objects.select_related("workspace"), record_of)

    @endpoint(WRITERS, body=NewConsent, status=201)
    def post(self) -> ConsentRecord:
        """Grant a consent.

        `warning` says if it lets fewer models cache than it seems to.
        """
        consent = grant_consent(self.caller.actor, **self.body)
        problem = consent_problem(tenant_catalog(), consent)
        return replace(consent, warning=problem or UNSET)


class OneConsent(TenantView):
    @endpoint(READERS)
    def get(self) -> ConsentRecord:
        """Read a consent."""
        return record_of(find_consent(self.kwargs["id"]))


class Revocation(TenantView):
    @endpoint(WRITERS)
    def post(self) -> ConsentRecord:
        """Revoke a consent.

        It leaves every bundle at once. Revoking it again changes nothing.
        """
        return revoke_consent(self.caller.actor, self.kwargs["id"])
