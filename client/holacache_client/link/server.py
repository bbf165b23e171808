"""HTTP requests to the holacache server."""

import hashlib
import time
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import httpx2

# A choice: the timeout of a request whose deadline is further off.
_LONGEST_WAIT_SECONDS = 10


class Unreachable(Exception):
    """No response came from the server in time."""


def is_busy(response: "httpx2.Response") -> bool:
    """Whether the same request may succeed later."""
    status = response.status_code
    return status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR


class Server:
    def __init__(self, url: str, key: str) -> None:
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {key}"}
        self.credential = self.fingerprint(key)
        # Made here, so that no background thread is in the middle of an import when the process forks.
        self._client: httpx2.Client | None = self._connect()

    def fingerprint(self, name: str) -> str:
        """A hash that stands for a key or a workspace at this server, and at no other."""
        return hashlib.sha256(f"{self.url} {name}".encode()).hexdigest()

    def ask(self, method: str, path: str, deadline: float, **options: Any) -> "httpx2.Response":
        """Make a request to the API. `deadline` is by the monotonic clock."""
        import httpx2

        # Another thread may close the server meanwhile, so this request keeps its own reference.
        client = self._client or self._connect()
        self._client = client
        timeout = min(deadline - time.monotonic(), _LONGEST_WAIT_SECONDS)
        if timeout <= 0:
            raise Unreachable("no time is left")
        try:
            return client.request(method, f"{self.url}/api/v1/{path}", timeout=timeout, **options)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise Unreachable(type(error).__name__) from None

    def forget_connections(self) -> None:
        """Drop the connections without closing them. A child process does this, because they are the parent's."""
        self._client = None

    def close(self) -> None:
        client = self._client
        self._client = None
        if client:
            client.close()

    def _connect(self) -> "httpx2.Client":
        import httpx2

        return httpx2.Client(headers=self._headers)
