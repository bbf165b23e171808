"""Why an operation was refused. The API, the command and the pages each show these in their own way."""

from holacache_client.rules.errors import Fault


class Refused(Exception):
    status = 400

    def __init__(self, *faults: Fault) -> None:
        super().__init__("; ".join(map(str, faults)))
        self.faults = faults


class Unauthenticated(Refused):
    status = 401


class Forbidden(Refused):
    status = 403


class Missing(Refused):
    """Also for another tenant's object, so that the two cannot be told apart."""

    status = 404

    def __init__(self, field: str) -> None:
        super().__init__(Fault(field, "does not exist"))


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

    def __init__(self, fault: Fault, retry_after: int = 5) -> None:
        super().__init__(fault)
        self.retry_after = retry_after
