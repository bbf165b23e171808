"""The editor for a whole policy, which also rolls one back and removes an entry."""

from contextlib import suppress
from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import render

from diagnostics.dashboard.pages.policy import RevisionQuery
from diagnostics.dashboard.pages.policy_editor import PolicyEditor
from diagnostics.replay.pages import prediction_sentences
from holacache_client.rules.documents import Document
from tenants.errors import Stale
from tenants.policy.edits import without_entry, without_flags
from tenants.policy.services import current_policy
from tenants.policy.sharing import SHARING_CHOICES
from tenants.policy.yaml_text import difference, from_yaml, to_yaml


class EditYaml(PolicyEditor):
    """Saving takes two steps, and the second is offered only beside the difference that it will make."""

    title = "Edit as YAML"

    def default_return_url(self) -> str:
        return self.url("policy", workspace=self.slug)

    def show_new(self) -> HttpResponse:
        policy = self.opened_policy()
        based_on = str(policy.revision)
        document = self._requested_edit(policy.document)
        if document is None:
            return self._editor(to_yaml(policy.document), based_on)
        return self._review(to_yaml(document), document, based_on)

    def _requested_edit(self, document: Document) -> Document | None:
        """The document as a link to roll back or to remove asks for it."""
        roll_back_to = self.query(RevisionQuery).get("revision")
        if roll_back_to is not None:
            self.title = f"Roll back to revision {roll_back_to}"
            return self.version(roll_back_to).document
        if "remove" not in self.request.GET:
            return None
        place = self.place_in_query()
        self.title = f"Remove the entry for {place.words}"
        if self.request.GET["remove"] == "flags":
            return without_flags(document, place.agent)
        return without_entry(document, place)

    def show_draft(self, draft: QueryDict) -> HttpResponse:
        return self._editor(_text_in(draft), draft.get("based_on", ""))

    def carry_out(self) -> HttpResponse:
        data = self.request.POST
        text = _text_in(data)
        based_on = data.get("based_on", "")
        step = data.get("step")
        is_tenant_policy = self.named_workspace is None
        document, field_errors = from_yaml(text, may_lock=is_tenant_policy)
        if field_errors or step == "edit":
            return self._editor(text, based_on, field_errors=field_errors)
        if step == "save":
            # If someone else has saved since the review, it is shown again, against their version.
            with suppress(Stale):
                return self.save(document, self.policy_named(data.get("reviewed", based_on)))
        return self._review(text, document, based_on)

    def _review(self, text: str, document: Document, based_on: str) -> HttpResponse:
        """The second step: the difference from the current policy, and what it would have done to recent calls."""
        policy = current_policy(self.named_workspace)
        diff = difference(policy.document, document)
        prediction = []
        if diff:
            prediction = prediction_sentences(self.named_workspace, document)
        return self._editor(
            text,
            based_on,
            is_review=True,
            reviewed=policy.revision,
            diff=diff,
            warnings=self.warnings_of(document, policy.document),
            prediction=prediction,
        )

    def _editor(self, text: str, based_on: str, **context: Any) -> HttpResponse:
        """Render either step, with any change that someone else has made since the revision `based_on`."""
        context |= {"page": self, "text": text, "based_on": based_on}
        if self.is_first_policy():
            context["sharing_choices"] = SHARING_CHOICES
        policy = current_policy(self.named_workspace)
        if based_on != str(policy.revision):
            context["is_stale"] = True
            context["their_change"] = difference(self.policy_named(based_on).document, policy.document)
        return render(self.request, "diagnostics/dashboard/yaml.html", context)


def _text_in(data: QueryDict) -> str:
    return data.get("text", "").replace("\r\n", "\n")
