"""Talks to a holacache server for a command, and turns what goes wrong into one line."""

import os
import time
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from holacache import home
from holacache.errors import ServerAway, SetupError

# httpx2 is imported where it is used, so that commands which call no server start sooner.
if TYPE_CHECKING:
    import httpx2

# Choices: the pause before each retry, and how long to wait for an answer.
_RETRY_PAUSES_SECONDS = (0.5, 1, 2)
_TIMEOUT_SECONDS = 60
# A choice: how many items to ask for in each page of a list.
_PAGE_SIZE = 1000
_TRANSIENT_STATUSES = (
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)


class Server:
    """The API of the server at HOLACACHE_URL. Its paths are under /api/v1."""

    _prefix = ""

    def __init__(self, *key_variables: str) -> None:
        """The key comes from the first of the variables that is set."""
        import httpx2

        self._key_variable = _first_set(key_variables)
        key = _read_key(self._key_variable)
        self.url = home.server_url()
        if not self.url.startswith(("http://", "https://")):
            raise SetupError(f"HOLACACHE_URL must start with http:// or https://, as in {home.DEFAULT_URL}.")
        self._client = httpx2.Client(headers={"Authorization": f"Bearer {key}"}, timeout=_TIMEOUT_SECONDS)

    def ask(self, method: str, path: str, **options: Any) -> Any:
        """As `exchange`, but returns the answer's JSON."""
        return self.exchange(method, path, **options).json()

    def all_of(self, path: str, **query: Any) -> list[Any]:
        """The items of every page of a list."""
        results: list[Any] = []
        while True:
            page = self.ask("GET", path, params=query | {"limit": _PAGE_SIZE, "offset": len(results)})
            results += page["results"]
            if not page["next"]:
                return results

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
            raise ServerAway(message)
        raise SetupError(message)

    def _send_with_retries(self, method: str, path: str, options: dict[str, Any]) -> "httpx2.Response":
        for pause in _RETRY_PAUSES_SECONDS:
            with suppress(ServerAway):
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
            fix = "Start it with `holacache serve`, or correct HOLACACHE_URL."
            raise ServerAway(f"Cannot reach the server at {self.url} ({error}). {fix}") from None

    def _describe_failure(self, response: "httpx2.Response", content_type: str) -> str:
        if not content_type.startswith("application/problem+json"):
            return f"{self.url} answered {response.status_code}, but not as holacache. Check HOLACACHE_URL."
        detail = response.json()["detail"].rstrip(".")
        message = f"The server refused: {detail}."
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            message += f" Check {self._key_variable}."
        return message


class TenantServer(Server):
    """The API of one tenant: by default, the key's own. Its paths are under /api/v1/tenants/{tenant}."""

    def __init__(self, slug: str | None) -> None:
        super().__init__("HOLACACHE_ADMIN_KEY", "HOLACACHE_KEY")
        tenant = slug or self.ask("GET", "key")["tenant"]
        self._prefix = f"tenants/{path_part(tenant)}/"


def _first_set(variables: tuple[str, ...]) -> str:
    """The first of the environment variables that is set. If none is, the first, for the error to name."""
    for variable in variables:
        if os.environ.get(variable, "").strip():
            return variable
    return variables[0]


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    fix = 'Run: eval "$(holacache init --tenant NAME --workspace NAME)"'
    if not key:
        raise SetupError(f"{variable} is not set. {fix}")
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{variable} is not a key. {fix}")
    return key


def path_part(text: str) -> str:
    """Escape text as one segment of a URL's path. Dots too, since a segment of dots alone leads to another route."""
    return quote(text, safe="").replace(".", "%2E")


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave: those that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def time_range(start: str | None, end: str | None) -> dict[str, Any]:
    """--from and --to, as the API takes them. `from` is a keyword, so it cannot be passed by name."""
    return given(**{"from": start, "to": end})
