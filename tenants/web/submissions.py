"""Makes a form act once, however often a double click or a reload sends it."""

import secrets
import time
from datetime import timedelta

from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from holacache_client.rules.errors import FieldError
from tenants.errors import Conflict
from tenants.web.models import Submission

# The hidden field that tells one showing of a form from the next.
TOKEN_FIELD = "submission"
_TOKEN_BYTES = 16
# Choices: how long a sent form is remembered, and how long a repeat waits for the first sending to end.
_REMEMBERED_FOR = timedelta(days=14)
_WAIT_SECONDS = 5
_LOOK_SECONDS = 0.05


def new_token() -> str:
    return secrets.token_urlsafe(_TOKEN_BYTES)


def claim(request: HttpRequest) -> Submission | None:
    """The right to act on this request. None if the same form, with the same contents, has acted already."""
    digest = salted_hmac("submission", f"{request.get_full_path()} {request.POST.urlencode()}", algorithm="sha256")
    now = timezone.now()
    Submission.objects.filter(time__lt=now - _REMEMBERED_FOR).delete()
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        submission, is_new = Submission.objects.get_or_create(digest=digest.hexdigest(), defaults={"time": now})
        if is_new:
            return submission
        if submission.is_done:
            return None
        time.sleep(_LOOK_SECONDS)
    raise Conflict(FieldError("", "This form was sent a moment ago, and is still being carried out"))


def settle(submission: Submission, has_acted: bool) -> None:
    """A form that changed nothing, such as one with a mistake, may be sent again."""
    if has_acted:
        submission.is_done = True
        submission.save(update_fields=["is_done"])
    else:
        submission.delete()
