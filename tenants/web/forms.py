"""A page that is one form. Django's fields draw it, and the services that the API also calls validate it."""

from collections.abc import Sequence
from datetime import date, datetime, time
from http import HTTPStatus
from typing import Any, cast

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from holacache_client.rules.errors import FieldError
from tenants.errors import Missing, Refused
from tenants.web.errors import field_errors_of, names_in, sentence, status_of

DAY_INPUT = forms.DateInput({"type": "date"})


class Form(forms.Form):
    """A form whose labels end in no colon."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""


def start_of(day: date | None) -> str | None:
    """The start of a day in the viewer's time zone, as text that the API's time fields take."""
    if day is None:
        return None
    return datetime.combine(day, time.min, timezone.get_current_timezone()).isoformat()


def set_choices(form: forms.Form, name: str, choices: Sequence[tuple[object, str]]) -> None:
    """Set the choices of one of the form's fields."""
    cast(forms.ChoiceField, form.fields[name]).choices = choices


class FormMixin:
    """Shows a form on GET. On POST it calls `act`, and shows the form again with the errors if that refuses."""

    request: HttpRequest
    template = "tenants/web/form.html"
    form_class: type[forms.Form] = Form
    title = ""
    intro = ""
    # The text of the button. If it is empty, the form is not shown.
    submit = "Save"
    is_dangerous = False
    # Label to URL.
    links: dict[str, str] = {}

    def prepare(self) -> None:
        """Load what the page is about. This runs first, on both GET and POST."""

    def form(self, data: Any) -> forms.Form:
        return self.form_class(data, initial=self.request.GET.dict())

    def act(self, data: dict[str, Any]) -> HttpResponse:
        """Make the change, with the form's cleaned data."""
        raise NotImplementedError

    def context(self) -> dict[str, Any]:
        return {}

    def default_return_url(self) -> str:
        return "/"

    def return_url(self) -> str:
        """Where to go afterwards: `?next=` if it is a path on this site, or else the default."""
        wanted = self.request.GET.get("next", "")
        is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
        if is_ours:
            return wanted
        return self.default_return_url()

    def get(self, request: HttpRequest, **path: Any) -> HttpResponse:
        self.prepare()
        return self.show(self.form(None))

    def post(self, request: HttpRequest, **path: Any) -> HttpResponse:
        self.prepare()
        form = self.form(request.POST)
        if not form.is_valid():
            return self.show(form)
        try:
            return self.act(form.cleaned_data)
        except Missing:
            # This gets the 404 page, not the form again.
            raise
        except (Refused, FieldError) as refusal:
            for field_error in field_errors_of(refusal):
                _add_error(form, field_error)
            if status_of(refusal) == HTTPStatus.TOO_MANY_REQUESTS:
                return self.show(form, HTTPStatus.TOO_MANY_REQUESTS)
            # With 200, because browsers log a 4xx as an error, although correcting a form is the usual course.
            return self.show(form)

    def show(self, form: forms.Form, status: int = HTTPStatus.OK) -> HttpResponse:
        return render(self.request, self.template, {"page": self, "form": form, **self.context()}, status=status)


def _add_error(form: forms.Form, field_error: FieldError) -> None:
    """Show an error beside its field if the form shows that field, or else above the form."""
    # A path such as `per_million.cache_write.300` belongs to the innermost of its parts that the form shows.
    for name in reversed(names_in(field_error.field)):
        if name in form.fields and not form[name].is_hidden:
            form.add_error(name, sentence(field_error, str(form[name].label)))
            return
    form.add_error(None, sentence(field_error))
