"""The routes that read and replace a policy document, and list its revisions."""

import json
from datetime import datetime

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request

from holacache_client.rules.documents import Document
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.problems import Complaint
from tenants.api.schema import header, named_schema
from tenants.api.views import ApiView, TenantView, endpoint, entity_tags, json_response
from tenants.keys.roles import READERS, WRITERS
from tenants.policy.models import PolicyRevision
from tenants.policy.schema import POLICY_DOCUMENT, POLICY_FILE
from tenants.policy.services import current_policy, put_policy
from tenants.policy.warnings import policy_warnings

_DOCUMENT = named_schema("PolicyDocument", POLICY_DOCUMENT)


class PolicySaved(Struct):
    revision: int
    warnings: list[Complaint]


class PolicyVersion(Struct):
    revision: int
    document: Document
    actor: str
    created_at: datetime

    @classmethod
    def of(cls, row: PolicyRevision) -> "PolicyVersion":
        return cls(row.revision, json.loads(row.document), row.actor, row.created_at)


class PolicyDocument(TenantView):
    @endpoint(READERS, answer=_DOCUMENT)
    def get(self) -> Document:
        """Read the policy document.

        The ETag is its revision.
        """
        policy = current_policy(self.optional_workspace())
        self.headers["ETag"] = f'"{policy.revision}"'
        return policy.document

    @endpoint(WRITERS, body=_DOCUMENT, refusals=(412,), headers=[header("If-Match", "The ETag that was read.")])
    def put(self) -> PolicySaved:
        """Replace the policy document.

        An invalid one is refused, with every bad path named. `warnings` says where a valid one will not do what it
        seems to.
        """
        workspace = self.optional_workspace()
        if_match = self.request.headers.get("If-Match", "*").strip()
        based_on = None
        if if_match != "*":
            based_on = entity_tags(if_match)
        before = current_policy(workspace).document
        policy = put_policy(self.caller.actor, workspace, self.body, based_on)
        self.headers["ETag"] = f'"{policy.revision}"'
        warnings = [Complaint.of(warning) for warning in policy_warnings(workspace, policy.document, before)]
        return PolicySaved(policy.revision, warnings)


class PolicyRevisions(TenantView):
    @endpoint(READERS, query=PageQuery)
    def get(self) -> Page[PolicyVersion]:
        """List every version of the policy document, oldest first."""
        revisions = PolicyRevision.objects.filter(workspace=self.optional_workspace())
        return paginate(self, revisions, PolicyVersion.of)


class FileSchema(ApiView):
    @extend_schema(summary="Fetch the JSON Schema of a policy file", tags=["policy"], responses={200: dict})
    def get(self, request: Request) -> HttpResponse:
        return json_response(POLICY_FILE)
