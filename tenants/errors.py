"""Why an operation was refused. The API, the command and the pages each show these in their own way."""

from holacache_client.rules.errors import FieldError


class Refused(Exception):
    status = 400

    def __init__(self, *field_errors: FieldError) -> None:
        super().__init__("; ".join(map(str, field_errors)))
        self.field_errors = field_errors


class Unauthenticated(Refused):
    status = 401


class Forbidden(Refused):
    status = 403


class Missing(Refused):
    """Also for another tenant's object, so that the two cannot be told apart."""

    status = 404

    def __init__(self, field: str) -> None:
        super().__init__(FieldError(field, "does not exist"))


class Conflict(Refused):
    status = 409


class Stale(Refused):
    status = 412


class TooLarge(Refused):
    status = 413


class Unsupported(Refused):
    status = 415


class TooMany(Refused):
    status = 429

    def __init__(self, field_error: FieldError, retry_after: int = 5) -> None:
        super().__init__(field_error)
        self.retry_after = retry_after
