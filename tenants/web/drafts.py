"""Keeps what was typed into a form while its sender signs in again."""

from django.http import HttpRequest, QueryDict

_SESSION_KEY = "draft"
# A choice. Anyone can start a session, so one that nobody signs in to must not be stored for long.
_ANONYMOUS_SECONDS = 3600


def keep_draft(request: HttpRequest) -> None:
    request.session[_SESSION_KEY] = {"path": request.get_full_path(), "data": request.POST.urlencode()}
    if not request.user.is_authenticated:
        request.session.set_expiry(_ANONYMOUS_SECONDS)


def take_draft(request: HttpRequest) -> QueryDict | None:
    """What was last sent to this very address and not carried out, if anything."""
    draft = request.session.get(_SESSION_KEY)
    if draft is None or draft["path"] != request.get_full_path():
        return None
    del request.session[_SESSION_KEY]
    return QueryDict(draft["data"])
