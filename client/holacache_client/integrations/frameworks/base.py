"""What the frameworks' wrappers share."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from holacache_client.notices import Notices


class WrapClient(Protocol):
    def __call__(
        self, sdk_client: Any, framework_names: Callable[[], dict[str, object]] = ..., *, is_for_one_call: bool = ...
    ) -> Any:
        """A governed copy of an SDK's client. `framework_names` is asked at each call, and a scope overrides it.

        A client that `is_for_one_call` is closed after that call, and so can renew nothing.
        """


class Wrapping(NamedTuple):
    """What a framework's wrapper needs from the `Holacache` that called it."""

    wrap_client: WrapClient
    notices: Notices


def packages_of(instance: object) -> list[str]:
    """The top-level package of the instance's class, and of each of its bases."""
    return [base.__module__.partition(".")[0] for base in type(instance).__mro__]


def class_names_of(instance: object, package: str) -> list[str]:
    """The names of the package's classes among the instance's class and its bases, the most specific first."""
    bases = zip(type(instance).__mro__, packages_of(instance), strict=True)
    return [base.__name__ for base, base_package in bases if base_package == package]


def subclass_of(base: type, members: dict[str, Any]) -> Any:
    """A subclass under the name of its base, because frameworks put that name in traces and saved data."""
    names = {"__module__": base.__module__, "__qualname__": base.__qualname__}
    return type(base)(base.__name__, (base,), names | members)


def refusal(model: object, advice: str) -> TypeError:
    return TypeError(f"wrap() cannot govern {type(model).__name__}. {advice}")


def require(model: object, *attributes: str) -> None:
    """Refuse a model that lacks what we replace, since its calls would then go past us."""
    for attribute in attributes:
        if not hasattr(model, attribute):
            advice = f"This version of it has no {attribute}. Wrap the SDK's client, and give that to the model."
            raise refusal(model, advice)
