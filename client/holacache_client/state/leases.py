"""The stored bundle of each key, and when the server last confirmed it."""

from typing import NamedTuple

from holacache_client.rules.bundle import Bundle, parse_bundle
from holacache_client.state.database import Database


class Lease(NamedTuple):
    """A bundle, and when the server last said that it is current."""

    bundle: Bundle
    # The bundle as the server sent it.
    body: bytes
    etag: str
    # By the wall clock. 0 once the server has refused the key.
    confirmed: float


class Leases:
    """Stores the lease of one key."""

    def __init__(self, database: Database, credential: str) -> None:
        self._database = database
        self._credential = credential

    def load(self) -> Lease | None:
        """None if no lease is stored, or if this version cannot read its bundle."""
        with self._database.reading() as connection:
            select = "SELECT body, etag, confirmed FROM leases JOIN bundles USING (credential) WHERE credential = ?"
            row = connection.execute(select, [self._credential]).fetchone()
        if row is None:
            return None
        body, etag, confirmed = row
        try:
            return Lease(parse_bundle(body), body, etag, confirmed)
        except ValueError:
            return None

    def save(self, lease: Lease, destination: str) -> None:
        """Store the lease, unless another process has stored a later revision."""
        bundle = lease.bundle
        with self._database.writing() as connection:
            select = "SELECT epoch, revision, etag FROM leases WHERE credential = ?"
            body_is_stored = False
            if stored := connection.execute(select, [self._credential]).fetchone():
                epoch, revision, etag = stored
                if epoch == bundle.epoch and revision > bundle.revision:
                    return
                body_is_stored = bool(etag) and stored == (bundle.epoch, bundle.revision, lease.etag)
            row = (self._credential, destination, bundle.epoch, bundle.revision, lease.etag, lease.confirmed)
            connection.execute("REPLACE INTO leases VALUES (?, ?, ?, ?, ?, ?)", row)
            if not body_is_stored:
                connection.execute("REPLACE INTO bundles VALUES (?, ?)", (self._credential, lease.body))

    def end(self) -> None:
        """Note that the server has refused the key."""
        with self._database.writing() as connection:
            connection.execute("UPDATE leases SET confirmed = 0 WHERE credential = ?", [self._credential])
