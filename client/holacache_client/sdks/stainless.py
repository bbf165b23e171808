"""Copies of anthropic and openai clients, which one generator made. Hooks go on a copy, and never on the original."""

from collections.abc import Callable
from functools import partial
from typing import Any

from holacache_client.sdks.hooks import Hooks


def copy_of(original: Any, **changes: Any) -> Any:
    # Through the class, because a wrapped client has a `copy` of its own.
    client = type(original).copy(original, **changes)
    client._strict_response_validation = original._strict_response_validation
    return client


def hook_copies(client: Any, hooks: Hooks, wrap: Callable[..., Any]) -> None:
    """Make the client's own copies come from `wrap`, which takes a client, the hooks and the options to change."""
    client.copy = partial(wrap, client, hooks)
    client.with_options = client.copy
