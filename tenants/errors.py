"""Why an operation was refused. The API, the command and the pages each show these in their own way."""

from holacache_client.rules.errors import FieldError

# A choice: how long a caller is told to wait when there is no better estimate.
RETRY_AFTER_SECONDS = 5


class Refused(Exception):
    """The request is invalid. This is also the base of every refusal, and `status` is its HTTP status."""

    status = 400

    def __init__(self, *field_errors: FieldError) -> None:
        super().__init__("; ".join(str(field_error) for field_error in field_errors))
        self.field_errors = field_errors


class Unauthenticated(Refused):
    """The caller gave no valid key."""

    status = 401


class Forbidden(Refused):
    """The caller is known, but may not do this."""

    status = 403


class Missing(Refused):
    """The object does not exist. Another tenant's object gets this too, so that the two cannot be told apart."""

    status = 404

    def __init__(self, field: str) -> None:
        super().__init__(FieldError(field, "does not exist"))


class Conflict(Refused):
    """The change clashes with what is stored."""

    status = 409


class Stale(Refused):
    """The change is based on a revision that is no longer the latest."""

    status = 412


class TooLarge(Refused):
    """The request is over a size limit."""

    status = 413


class Unsupported(Refused):
    """The body has a type or an encoding that the route does not take."""

    status = 415


class TooMany(Refused):
    """The caller must wait `retry_after` seconds before it tries again."""

    status = 429

    def __init__(self, field_error: FieldError, retry_after: int = RETRY_AFTER_SECONDS) -> None:
        super().__init__(field_error)
        self.retry_after = retry_after
