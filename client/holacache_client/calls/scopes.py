"""Whose calls these are, in each thread and task."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Names = dict[str, str]


class Scopes:
    def __init__(self) -> None:
        # Each open scope's names, and whether it hides those before it.
        self._open: ContextVar[tuple[tuple[Names, bool], ...]] = ContextVar("holacache_scopes", default=())

    def current(self) -> Names:
        merged: Names = {}
        for names, stands_alone in self._open.get():
            merged = names if stands_alone else merged | names
        return merged

    @contextmanager
    def within(self, names: Names, stands_alone: bool = False) -> Iterator[None]:
        scope = (names, stands_alone)
        self._open.set((*self._open.get(), scope))
        try:
            yield
        finally:
            # Generators end their scopes in any order, and in any context, so nothing is restored.
            self._open.set(tuple(other for other in self._open.get() if other is not scope))
