"""Whose calls these are, in each thread and task."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

Names = dict[str, str]


class _OpenScope(NamedTuple):
    names: Names
    # Whether it hides the scopes around it.
    stands_alone: bool


class Scopes:
    def __init__(self) -> None:
        self._open: ContextVar[tuple[_OpenScope, ...]] = ContextVar("holacache_scopes", default=())

    def current(self) -> Names:
        """The names of all open scopes. An inner one overrides an outer one."""
        merged: Names = {}
        for scope in self._open.get():
            if scope.stands_alone:
                merged = scope.names
            else:
                merged = merged | scope.names
        return merged

    @contextmanager
    def within(self, names: Names, stands_alone: bool = False) -> Iterator[None]:
        scope = _OpenScope(names, stands_alone)
        self._open.set((*self._open.get(), scope))
        try:
            yield
        finally:
            # Generators end their scopes in any order, and in any context, so nothing is restored.
            self._open.set(tuple(other for other in self._open.get() if other is not scope))
