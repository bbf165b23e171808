"""What the policy's forms and its YAML editor share. Each carries the revision that it started from."""

import re

from django.http import HttpResponse

from diagnostics.dashboard.pages.policy import AboutPolicy
from diagnostics.storage.models.events import Series
from holacache_client.rules.documents import Document
from holacache_client.rules.errors import FieldError
from tenants.policy.edits import Place
from tenants.policy.services import Policy, current_policy, policy_at, put_policy
from tenants.policy.sharing import chooses_sharing, turns_caching_on
from tenants.web.actions import Action

_REVISION_PATTERN = r"[0-9]{1,10}"


class PolicyEditor(AboutPolicy, Action):
    # This page's address with its revision, which page.js puts into the browser's history.
    pinned_url = ""

    def place_in_query(self) -> Place:
        query = self.request.GET
        place = Place(query.get("agent") or None, query.get("seat") or None, query.get("target") or None)
        if place.seat and not place.agent:
            raise FieldError("seat", "needs an agent")
        return place

    def opened_policy(self) -> Policy:
        """The revision to show: the current one, unless the user has come back to a page that showed another."""
        policy = current_policy(self.named_workspace)
        pinned = self.request.GET.get("based_on", str(policy.revision))
        if pinned != str(policy.revision):
            self.warnings = ["The policy has changed since this page was first opened. Saving shows that change first."]
            policy = self.policy_named(pinned)
        self.pinned_url = self.here(based_on=str(policy.revision))
        return policy

    def policy_named(self, revision: str) -> Policy:
        """The revision that a form names. It is empty for 0, which means that none had been saved."""
        if not re.fullmatch(_REVISION_PATTERN, revision):
            revision = "0"
        return policy_at(self.named_workspace, int(revision))

    def save(self, document: Document, before: Policy) -> HttpResponse:
        """Raises `Stale` unless `before` is still the current revision."""
        saved = put_policy(self.actor, self.named_workspace, document, [str(before.revision)])
        return self.done(f"Saved as revision {saved.revision}.", self.warnings_of(saved.document, before.document))

    def is_first_policy(self) -> bool:
        """Whether sharing is still to be chosen for this workspace or, with none named, for the tenant.

        Not once agents cache under a policy: an edit of some other setting must not widen their sharing unnoticed.
        """
        workspaces = [self.named_workspace] if self.named_workspace else self.workspaces
        documents = [current_policy(layer).document for layer in (None, *workspaces)]
        if chooses_sharing(*documents):
            return False
        return not turns_caching_on(*documents) or not Series.objects.filter(workspace__in=workspaces).exists()
