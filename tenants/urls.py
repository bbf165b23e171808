"""This app's API routes."""

from django.urls import include, path

from tenants.bundle import api as bundle
from tenants.consent import api as consent
from tenants.keys import api as keys
from tenants.ledger import api as ledger
from tenants.policy import api as policy
from tenants.retention import api as retention
from tenants.workspaces import api as workspaces

_tenant_routes = [
    path("workspaces", workspaces.Workspaces.as_view()),
    path("workspaces/<str:workspace>/privacy-revision", workspaces.PrivacyRevision.as_view()),
    path("workspaces/<str:workspace>/decision", bundle.WorkspaceDecisions.as_view()),
    path("keys", keys.Keys.as_view()),
    path("keys/<uuid:id>", keys.OneKey.as_view()),
    path("keys/<uuid:id>/rotate", keys.Rotation.as_view()),
    path("policy", policy.PolicyDocument.as_view()),
    path("policy/revisions", policy.PolicyRevisions.as_view()),
    path("workspaces/<str:workspace>/policy", policy.PolicyDocument.as_view()),
    path("workspaces/<str:workspace>/policy/revisions", policy.PolicyRevisions.as_view()),
    path("consents", consent.Consents.as_view()),
    path("consents/<uuid:id>", consent.OneConsent.as_view()),
    path("consents/<uuid:id>/revoke", consent.Revocation.as_view()),
    path("audit", ledger.Audit.as_view()),
    path("audit/export", ledger.AuditExport.as_view()),
    path("retention", retention.RetentionSettings.as_view()),
]

urlpatterns = [
    path("policy", bundle.Poll.as_view()),
    path("decision", bundle.Decisions.as_view()),
    path("capabilities", bundle.CapabilityList.as_view()),
    path("consents", bundle.LiveConsents.as_view()),
    path("key", keys.OwnKey.as_view()),
    path("policy.schema.json", policy.FileSchema.as_view()),
    path("audit/keys", ledger.SigningKeys.as_view(), name="audit-keys"),
    path("tenants/<str:tenant>/", include(_tenant_routes)),
]
