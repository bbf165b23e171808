"""Governs a framework's model by giving a copy of it wrapped SDK clients. Importing this imports no framework."""

from collections.abc import Callable
from typing import Any

from holacache_client.integrations.frameworks import langchain, pydantic_ai, strands
from holacache_client.integrations.frameworks.base import Wrapping, packages_of

__all__ = ["Wrapping", "wrapper_for"]

_WRAPPER_BY_PACKAGE = {"langchain_core": langchain.wrap, "pydantic_ai": pydantic_ai.wrap, "strands": strands.wrap}


def wrapper_for(model: object) -> Callable[[Any, Wrapping], Any] | None:
    """The function that makes a governed copy of the model, or None if it belongs to no framework that we know."""
    for package in packages_of(model):
        if package in _WRAPPER_BY_PACKAGE:
            return _WRAPPER_BY_PACKAGE[package]
    return None
