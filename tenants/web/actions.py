"""The base class of a tenant's forms. Each acts once, and keeps what was typed across a sign-in."""

from collections.abc import Sequence
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render

from tenants.keys.roles import WRITERS
from tenants.web import submissions
from tenants.web.base import TenantPage
from tenants.web.drafts import take_draft
from tenants.web.forms import FormMixin


class Action(FormMixin, TenantPage):
    """A page that is one form, which changes something in the tenant."""

    roles = WRITERS
    # What a second sending of the same form is told.
    repeat_message = "That is done. The form was sent twice, and acted once."
    # Shown above the form.
    warnings: Sequence[str] = ()
    _has_acted = False

    def default_return_url(self) -> str:
        return self.url(self.section)

    @property
    def submission_token(self) -> str:
        return submissions.new_token()

    def get(self, request: HttpRequest, **path: Any) -> HttpResponse:
        if draft := take_draft(request):
            messages.warning(request, "You had to sign in again, so this is not saved yet. Your entries are below.")
            return self.show_draft(draft)
        return self.show_new()

    def show_new(self) -> HttpResponse:
        return super().get(self.request)

    def show_draft(self, draft: QueryDict) -> HttpResponse:
        self.prepare()
        return self.show(self.form(draft))

    def post(self, request: HttpRequest, **path: Any) -> HttpResponse:
        if submissions.TOKEN_FIELD not in request.POST:
            return self.carry_out()
        submission = submissions.claim(request)
        if submission is None:
            return self.done(self.repeat_message)
        try:
            return self.carry_out()
        finally:
            submissions.settle(submission, self._has_acted)

    def carry_out(self) -> HttpResponse:
        return super().post(self.request)

    def done(self, message: str, warnings: Sequence[str] = (), url: str = "") -> HttpResponse:
        """Go back to the page that the user came from, or on to `url`, with a message."""
        self._has_acted = True
        messages.success(self.request, message)
        for warning in warnings:
            messages.warning(self.request, warning)
        return redirect(url or self.return_url())

    def reveal(self, title: str, intro: str, secrets: dict[str, str]) -> HttpResponse:
        """Show secrets in the response to the form itself, so that they are stored nowhere, not even in the session."""
        self._has_acted = True
        self.title = title
        self.intro = intro
        return render(self.request, "tenants/web/reveal.html", {"page": self, "secrets": secrets})


def without_blanks(data: dict[str, Any]) -> dict[str, Any]:
    """A form's data without the fields that were left empty."""
    return {name: value for name, value in data.items() if value not in (None, "")}
