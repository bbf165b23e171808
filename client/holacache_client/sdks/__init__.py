"""Hooks into the providers' SDKs, at the one place in each that every model call passes. No SDK is imported."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from holacache_client.notices import logger
from holacache_client.sdks import anthropic, bedrock, genai, openai
from holacache_client.sdks.hooks import Hooks

__all__ = ["SDKS", "Hooks", "wrap"]

Client = TypeVar("Client")


class Sdk(NamedTuple):
    wrap: Callable[[Any, Hooks], Any]
    # `make test-oldest-sdks` runs the tests on this version.
    oldest_version: str


# By the name of each one's distribution.
SDKS = {
    "anthropic": Sdk(anthropic.wrap, "0.108.0"),
    "openai": Sdk(openai.wrap, "1.99.9"),
    "google-genai": Sdk(genai.wrap, "1.30.0"),
    "boto3": Sdk(bedrock.wrap, "1.38.0"),
}


def wrap(client: Client, hooks: Hooks) -> Client:
    """A hooked copy of the client or, with an error in the log, the client itself if it cannot be hooked."""
    name = _sdk_of(client)
    sdk = SDKS[name]
    with hooks.notices.contained(f"wrap a client of {name}"):
        return cast(Client, sdk.wrap(client, hooks))
    logger.error(
        "holacache: this %s is not governed: its calls follow no policy or consent, and are not reported. "
        "Install %s %s or later. If you have that, upgrade holacache-client, or use plan() and report().",
        type(client).__name__,
        name,
        sdk.oldest_version,
    )
    return client


def _sdk_of(client: object) -> str:
    packages = {base.__module__.partition(".")[0] for base in type(client).__mro__}
    if "anthropic" in packages and hasattr(client, "with_options"):
        return "anthropic"
    if "openai" in packages and hasattr(client, "with_options"):
        return "openai"
    if "google" in packages and hasattr(client, "models"):
        return "google-genai"
    if _aws_service(client) == "bedrock-runtime" and "aiobotocore" not in packages:
        return "boto3"
    kinds = "an anthropic, openai or google-genai client, or boto3's bedrock-runtime"
    raise TypeError(f"wrap() takes {kinds}, not {type(client).__name__}. For others, use plan() and report().")


def _aws_service(client: Any) -> Any:
    """The name of a boto3 client's service, or None for any other client."""
    try:
        return client.meta.service_model.service_name
    except AttributeError:
        return None
