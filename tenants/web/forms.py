"""A page that is one form. Django's fields draw it, and the services that the API calls judge it."""

from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any, cast

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from holacache_client.rules.errors import FieldError
from tenants.errors import Missing, Refused
from tenants.web.errors import sentence

DAY_INPUT = forms.DateInput({"type": "date"})


class Form(forms.Form):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""


def start_of(day: date | None) -> str | None:
    return datetime.combine(day, time.min, timezone.get_current_timezone()).isoformat() if day else None


def offer(form: forms.Form, name: str, choices: Sequence[tuple[object, str]]) -> None:
    cast(forms.ChoiceField, form.fields[name]).choices = choices


class FormMixin:
    request: HttpRequest
    template = "tenants/web/form.html"
    form_class: type[forms.Form] = Form
    title = intro = ""
    submit = "Save"
    is_dangerous = False
    links: dict[str, str] = {}

    def prepare(self) -> None:
        """Find what the page is about."""

    def form(self, data: Any) -> forms.Form:
        return self.form_class(data, initial=self.request.GET.dict())

    def act(self, data: dict[str, Any]) -> HttpResponse:
        raise NotImplementedError

    def context(self) -> dict[str, Any]:
        return {}

    def default_return_url(self) -> str:
        return "/"

    def return_url(self) -> str:
        wanted = self.request.GET.get("next", "")
        is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
        return wanted if is_ours else self.default_return_url()

    def get(self, request: HttpRequest, **path: Any) -> HttpResponse:
        self.prepare()
        return self._show(self.form(None), 200)

    def post(self, request: HttpRequest, **path: Any) -> HttpResponse:
        self.prepare()
        form, status = self.form(request.POST), 200
        if form.is_valid():
            try:
                return self.act(form.cleaned_data)
            except Missing:
                raise
            except (Refused, FieldError) as refusal:
                # Browsers log any other status as an error, although a corrected form is the usual course.
                status = 429 if getattr(refusal, "status", 0) == 429 else 200
                for field_error in getattr(refusal, "field_errors", [refusal]):
                    name = field_error.field.rpartition(".")[2].partition("[")[0]
                    if name in form.fields and not form[name].is_hidden:
                        form.add_error(name, sentence(field_error, str(form[name].label)))
                    else:
                        form.add_error(None, sentence(field_error))
        return self._show(form, status)

    def _show(self, form: forms.Form, status: int) -> HttpResponse:
        return render(self.request, self.template, {"page": self, "form": form, **self.context()}, status=status)
