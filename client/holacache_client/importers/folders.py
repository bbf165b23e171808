"""Finds the files to import."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from holacache_client.importers.json_lines import COMPRESSED

# Is told of each file or folder that is left out, and why.
OnSkip = Callable[[str], None]


def find_files(roots: list[Path], suffixes: tuple[str, ...], on_skip: OnSkip) -> Iterator[Path]:
    """The roots that are files, and the files with a known suffix under those that are folders.

    They come in the order of their paths, on which the ids of some calls depend.
    """
    for root in sorted(roots):
        if os.path.isdir(root):  # noqa: PTH112 (Path's own raises where a parent cannot be read)
            yield from _files_under(root, suffixes, on_skip)
        elif os.path.lexists(root):
            yield root


def describe_unreadable(path: Path, error: OSError) -> str:
    return f"{path}: cannot be read ({error.strerror})"


def _files_under(folder: Path, suffixes: tuple[str, ...], on_skip: OnSkip) -> Iterator[Path]:
    listing = os.walk(folder, onerror=lambda error: on_skip(describe_unreadable(folder, error)))
    _, folder_names, file_names = next(listing, ("", [], []))
    files = set(file_names)
    for name in sorted(folder_names + file_names):
        path = folder / name
        if name not in files:
            # A link may lead in a circle.
            if not os.path.islink(path):  # noqa: PTH114 (as above)
                yield from _files_under(path, suffixes, on_skip)
        elif not _is_by_product(name, files):
            plain_name, _, _ = name.rpartition(".")
            if name.lower().endswith(suffixes):
                yield path
            elif plain_name.lower().endswith(suffixes) and plain_name not in files:
                on_skip(f"{path}: not read, since its name does not end in {' or '.join(suffixes)}")


def _is_by_product(name: str, names: set[str]) -> bool:
    # macOS leaves a ._ file beside each one that it copies.
    if name.startswith("._"):
        return True
    # While Codex compresses a log, both files exist, and only the plain one is whole.
    return name.endswith(COMPRESSED) and name.removesuffix(COMPRESSED) in names
