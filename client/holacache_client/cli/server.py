"""Talks to a holacache server for a command, and turns what goes wrong into one line."""

import hashlib
import os
import time
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from holacache_client.cli.errors import CommandError, ServerAway

# httpx2 is imported where it is used, so that commands which call no server start sooner.
if TYPE_CHECKING:
    import httpx2

# Choices: the pause before each retry, and how long to wait for an answer.
_RETRY_PAUSES_SECONDS = (0.5, 1, 2)
_TIMEOUT_SECONDS = 60
_TRANSIENT_STATUSES = (
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)


class Server:
    """The API of the server at HOLACACHE_URL. Its paths are under /api/v1."""

    # The server's own command has other errors, and other fixes to offer.
    error: type[Exception] = CommandError
    away_error: type[Exception] = ServerAway
    _fix_for_key = "Ask whoever runs holacache for a key of your workspace."
    _fix_for_absence = "Check the network and HOLACACHE_URL."
    _example_url = "https://holacache.example.com"
    _prefix = ""

    def __init__(self, *key_variables: str) -> None:
        """The key comes from the first of the variables that is set."""
        import httpx2

        self.key_variable = _first_set(key_variables)
        self.key = self._read_key()
        self.url = self._find_url()
        if not self.url.startswith(("http://", "https://")):
            raise self.error(f"HOLACACHE_URL must start with http:// or https://, as in {self._example_url}.")
        self._client = httpx2.Client(headers={"Authorization": f"Bearer {self.key}"}, timeout=_TIMEOUT_SECONDS)

    @property
    def credential(self) -> str:
        """A hash that stands for this key at this server."""
        return hashlib.sha256(f"{self.url} {self.key}".encode()).hexdigest()

    def ask(self, method: str, path: str, **options: Any) -> Any:
        """As `exchange`, but returns the answer's JSON."""
        response = self.exchange(method, path, **options)
        try:
            return response.json()
        except ValueError:
            raise self.error(self._describe_stranger(response)) from None

    def exchange(self, method: str, path: str, is_repeatable: bool = True, **options: Any) -> "httpx2.Response":
        """Send a request, and return its successful response. A repeatable one is retried after a transient failure."""
        if is_repeatable:
            response = self._send_with_retries(method, path, options)
        else:
            response = self._send(method, path, options)
        content_type = response.headers.get("Content-Type", "")
        if response.is_success and content_type.startswith("application/json"):
            return response
        message = self._describe_failure(response, content_type)
        if response.status_code in _TRANSIENT_STATUSES:
            raise self.away_error(message)
        raise self.error(message)

    def _send_with_retries(self, method: str, path: str, options: dict[str, Any]) -> "httpx2.Response":
        for pause in _RETRY_PAUSES_SECONDS:
            with suppress(self.away_error):
                response = self._send(method, path, options)
                if response.status_code not in _TRANSIENT_STATUSES:
                    return response
            time.sleep(pause)
        return self._send(method, path, options)

    def _send(self, method: str, path: str, options: dict[str, Any]) -> "httpx2.Response":
        import httpx2

        try:
            return self._client.request(method, f"{self.url}/api/v1/{self._prefix}{path}", **options)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            fix = self._fix_for_absence
            raise self.away_error(f"Cannot reach the server at {self.url} ({error}). {fix}") from None

    def _describe_failure(self, response: "httpx2.Response", content_type: str) -> str:
        if not content_type.startswith("application/problem+json"):
            return self._describe_stranger(response)
        detail = response.json()["detail"].rstrip(".")
        message = f"The server refused: {detail}."
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            message += f" Check {self.key_variable}."
        return message

    def _describe_stranger(self, response: "httpx2.Response") -> str:
        return f"{self.url} answered {response.status_code}, but not as holacache. Check HOLACACHE_URL."

    def _read_key(self) -> str:
        key = os.environ.get(self.key_variable, "").strip()
        if not key:
            raise self.error(f"{self.key_variable} is not set. {self._fix_for_key}")
        if not (key.isascii() and key.isprintable()):
            raise self.error(f"{self.key_variable} is not a key. {self._fix_for_key}")
        return key

    def _find_url(self) -> str:
        url = os.environ.get("HOLACACHE_URL", "").strip()
        if not url:
            raise self.error(f"HOLACACHE_URL is not set. Set it to the server's address, such as {self._example_url}.")
        return url.rstrip("/")


def _first_set(variables: tuple[str, ...]) -> str:
    """The first of the environment variables that is set. If none is, the first, for the error to name."""
    for variable in variables:
        if os.environ.get(variable, "").strip():
            return variable
    return variables[0]
