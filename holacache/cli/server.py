"""How the server's own commands talk to it."""

from typing import Any
from urllib.parse import quote

from holacache import home
from holacache.errors import ServerAway, SetupError
from holacache_client.cli.server import Server as AnyServer

# A choice: how many items to ask for in each page of a list.
_PAGE_SIZE = 1000


class Server(AnyServer):
    """The API of the server at HOLACACHE_URL, or else of the one that last ran on this machine."""

    error = SetupError
    away_error = ServerAway
    _fix_for_key = 'Run: eval "$(holacache init --tenant NAME --workspace NAME)"'
    _fix_for_absence = "Start it with `holacache serve`, or correct HOLACACHE_URL."
    _example_url = home.DEFAULT_URL

    def all_of(self, path: str, **query: Any) -> list[Any]:
        """The items of every page of a list."""
        results: list[Any] = []
        while True:
            page = self.ask("GET", path, params=query | {"limit": _PAGE_SIZE, "offset": len(results)})
            results += page["results"]
            if not page["next"]:
                return results

    def _find_url(self) -> str:
        return home.server_url()


class TenantServer(Server):
    """The API of one tenant: by default, the key's own. Its paths are under /api/v1/tenants/{tenant}."""

    def __init__(self, slug: str | None) -> None:
        super().__init__("HOLACACHE_ADMIN_KEY", "HOLACACHE_KEY")
        tenant = slug or self.ask("GET", "key")["tenant"]
        self._prefix = f"tenants/{path_part(tenant)}/"


def path_part(text: str) -> str:
    """Escape text as one segment of a URL's path. Dots too, since a segment of dots alone leads to another route."""
    return quote(text, safe="").replace(".", "%2E")


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave: those that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def time_range(start: str | None, end: str | None) -> dict[str, Any]:
    """--from and --to, as the API takes them. `from` is a keyword, so it cannot be passed by name."""
    return given(**{"from": start, "to": end})
