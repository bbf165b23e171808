"""What the reader of a format gives to `ImportedCalls`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from holacache_client.importers.store import Store
from holacache_client.rules.attempts import Refusals


class Report(NamedTuple):
    """One report of a call, as an event's fields that have yet to be checked."""

    fields: dict[str, Any]
    refusals: Refusals | None = None
    # For a copy of a call: the id under which an older importer stored it, as if it were a call of its own.
    id_of_copy: str | None = None


class Problem(NamedTuple):
    """Why a record cannot be used. The text never quotes it."""

    text: str
    # Whether the rest of the file is lost too.
    ends_file: bool = False


class Remark(NamedTuple):
    """Something that the user should know of a file, although no call is lost."""

    text: str


Parsed = Report | Problem | Remark


class Source(Protocol):
    """A file of calls."""

    # What its records are called in messages.
    unit: str
    # Where the latest record ends. It stays 0 in a file that is read whole each time.
    offset: int

    def read(self, is_growing: bool) -> Iterator[tuple[int, Parsed]]:
        """The records that are new since the last time, each with its number. A growing file may end in mid-line."""


class Format(ABC):
    """One kind of file. An instance serves one import, since one file can show what another's lines mean."""

    suffixes: tuple[str, ...]
    # Set when a file has shown that the calls read before it must be identified anew.
    must_read_again = False

    def __init__(self, store: Store | None = None) -> None:
        """The store holds what the import remembers from one file to the next."""
        self.store = store or Store()

    @abstractmethod
    def open(self, path: Path) -> Source: ...
