"""The gates: each is a reason why a call may not ask for caching. `client/cases/gates.json` has the cases."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from holacache_client.rules.capabilities import Capability
from holacache_client.rules.consents import accepts_retention
from holacache_client.rules.events import BypassReason


class GateInputs(NamedTuple):
    """What the gates look at. A field that is left out closes no gate."""

    capability: Capability | None
    mode: str = "automatic"
    ttl_seconds: int | None = None
    # The retention limit of each live consent for the model. None assumes that a consent covers everything.
    consent_limits: Sequence[int | None] | None = None
    is_ambient: bool = False
    paid_write: bool = False
    expected_reuses: int | None = None
    prefix_tokens: int | None = None
    min_prefix_tokens: int | None = None

    @property
    def retention(self) -> int | None:
        """How long the provider may keep a prefix, or None if that is not known."""
        if self.capability is None:
            return None
        return self.capability.retention(self.ttl_seconds)

    @property
    def reuses_to_break_even(self) -> int:
        if self.capability is None:
            return 1
        return self.capability.reuses_to_break_even(self.ttl_seconds)


def closed_gates(inputs: GateInputs) -> list[BypassReason]:
    """Every gate that stops the call. The first is its bypass reason."""
    return [reason for reason, is_closed in _GATES.items() if is_closed(inputs)]


def is_too_short(prefix_tokens: int | None, min_prefix_tokens: int | None) -> bool:
    """The size gate by itself, since it alone differs from one call of a seat to the next."""
    return prefix_tokens is not None and min_prefix_tokens is not None and prefix_tokens < min_prefix_tokens


def _is_off(inputs: GateInputs) -> bool:
    return inputs.mode == "off"


def _is_disabled(inputs: GateInputs) -> bool:
    return inputs.mode == "disabled"


def _model_cannot_cache(inputs: GateInputs) -> bool:
    return inputs.capability is None or not inputs.capability.can_cache


def _lacks_consent(inputs: GateInputs) -> bool:
    capability = inputs.capability
    # Only the shipped catalog is trusted to say that a provider keeps nothing.
    keeps_nothing = capability is not None and capability.caching == "none" and capability.origin == "shipped"
    if keeps_nothing or inputs.consent_limits is None:
        return False
    return not any(accepts_retention(limit, inputs.retention) for limit in inputs.consent_limits)


def _ttl_is_not_offered(inputs: GateInputs) -> bool:
    if inputs.capability is None or not inputs.capability.ttl_seconds:
        return False
    return inputs.ttl_seconds not in inputs.capability.ttl_seconds


def _ambient_agent_would_pay(inputs: GateInputs) -> bool:
    return inputs.is_ambient and inputs.paid_write


def _too_few_reuses(inputs: GateInputs) -> bool:
    if inputs.expected_reuses is None or not inputs.paid_write:
        return False
    return inputs.expected_reuses < inputs.reuses_to_break_even


def _prefix_is_too_short(inputs: GateInputs) -> bool:
    return is_too_short(inputs.prefix_tokens, inputs.min_prefix_tokens)


# In the order of `BypassReason`. The reasons that are missing here need the request, so the planner finds them.
_GATES: dict[BypassReason, Callable[[GateInputs], bool]] = {
    "off": _is_off,
    "disabled": _is_disabled,
    "capability": _model_cannot_cache,
    "retention": _lacks_consent,
    "ttl": _ttl_is_not_offered,
    "ambient": _ambient_agent_would_pay,
    "reuse": _too_few_reuses,
    "size": _prefix_is_too_short,
}
