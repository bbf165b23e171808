"""How far each file has been read, and whether it can be read on from there."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from holacache_client.importers.store import Store, StoredDict

# A choice: how much of a file's start, and of its end, shows that it is still the same file.
_SAMPLED_BYTES = 4096


class FileVersion(NamedTuple):
    """What tells whether a file has changed."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "FileVersion":
        status = path.stat()
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


class Bookmark(NamedTuple):
    version: FileVersion
    digest: str
    # The source's own, which for a compressed file is not a place in the file.
    offset: int

    def holds_for(self, path: Path, version: FileVersion) -> bool:
        """Whether the file has only grown. One that was emptied and filled again may be larger too."""
        has_grown = version.inode == self.version.inode and version.size > self.version.size
        return has_grown and digest_of(path, self.version.size) == self.digest


class Bookmarks:
    def __init__(self, store: Store) -> None:
        self._by_path = StoredDict(store, "bookmarks")

    def get(self, path: Path) -> Bookmark | None:
        stored = self._by_path[str(path.absolute())]
        if stored is None:
            return None
        version, digest, offset = stored
        return Bookmark(FileVersion(*version), digest, offset)

    def put(self, path: Path, bookmark: Bookmark) -> None:
        self._by_path[str(path.absolute())] = bookmark

    def clear(self) -> None:
        self._by_path.clear()


def digest_of(path: Path, size: int) -> str:
    """A hash of both ends of the file's first `size` bytes."""
    if not path.is_file():
        # A pipe can be read only once.
        return ""
    length = min(size, _SAMPLED_BYTES)
    with path.open("rb") as file:
        start = file.read(length)
        file.seek(size - length)
        return hashlib.sha256(start + file.read(length)).hexdigest()
