"""Whose calls these are, in each thread and task."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from holacache_client.planning.keys import Scope

Names = dict[str, str]

# Each sensitive tool is a name of its own, so that merging two scopes keeps the tools of both.
_TOOL_PREFIX = "sensitive tool "


def sensitive_tool_names(**lists: Iterable[str]) -> Names:
    """Lists of tools, by the argument that gave each, as names for a scope."""
    names = {}
    for argument, tools in lists.items():
        if isinstance(tools, str):
            tools = [tools]
        for tool in tools or ():
            if not isinstance(tool, str):
                raise TypeError(f"{argument} takes the names of tools, not {type(tool).__name__} objects.")
            names[_TOOL_PREFIX + tool] = tool
    return names


def scope_of(names: Names) -> Scope:
    return Scope(
        principal=names.get("principal"),
        session=names.get("session"),
        run=names.get("run"),
        profile=names.get("profile"),
        sensitive_tools=frozenset(tool for name, tool in names.items() if name.startswith(_TOOL_PREFIX)),
    )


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
