"""Hooks into the providers' SDKs, at the one place in each that every model call passes. No SDK is imported."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from holacache_client.sdks import bedrock, genai, stainless
from holacache_client.sdks.hooks import Hooks

__all__ = ["Hooks", "wrap"]

Client = TypeVar("Client")


def wrap(client: Client, hooks: Hooks) -> Client:
    """A hooked copy of the client or, if this version of its SDK cannot be hooked, the client itself."""
    wrapper = _wrapper_for(client)
    with hooks.notices.contained("wrap this version of the SDK"):
        return cast(Client, wrapper(client, hooks))
    return client


def _wrapper_for(client: object) -> Callable[[Any, Hooks], Any]:
    packages = {base.__module__.partition(".")[0] for base in type(client).__mro__}
    if "anthropic" in packages and hasattr(client, "with_options"):
        return stainless.wrap_anthropic
    if "openai" in packages and hasattr(client, "with_options"):
        return stainless.wrap_openai
    if "google" in packages and hasattr(client, "models"):
        return genai.wrap
    if _aws_service(client) == "bedrock-runtime" and "aiobotocore" not in packages:
        return bedrock.wrap
    kinds = "an anthropic, openai or google-genai client, or boto3's bedrock-runtime"
    raise TypeError(f"wrap() takes {kinds}, not {type(client).__name__}. For others, use plan() and report().")


def _aws_service(client: Any) -> Any:
    """The name of a boto3 client's service, or None for any other client."""
    try:
        return client.meta.service_model.service_name
    except AttributeError:
        return None
