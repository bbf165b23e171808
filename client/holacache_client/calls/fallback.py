"""Anthropic's fallback credit: after a refusal, a retry on another model has its cache write billed as a read.

The retry must repeat the refused request, so it is planned under the refused model's decision, for the same tags and
markers.
"""

from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from holacache_client.planning.keys import Scope
from holacache_client.planning.planner import Hints, PlannedRequest, plan_request
from holacache_client.planning.prompt import Json
from holacache_client.planning.safeguards import exceeds_consent
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision

_TOKEN_FIELD = "fallback_credit_token"
# A choice: a credit lasts five minutes, and a process is unlikely to meet more refusals than this in that time.
_MOST_REFUSALS = 1000


class Recipe(NamedTuple):
    """What it takes to plan a call again as it was planned before. It holds nothing of the prompt."""

    decision: Decision
    hints: Hints
    message_count: int
    reuse_key: str | None

    @classmethod
    def of(cls, planned: PlannedRequest, decision: Decision, hints: Hints) -> "Recipe":
        return cls(decision, hints, len(planned.request["messages"]), planned.reuse_key)


_recipes_by_token: OrderedDict[str, Recipe] = OrderedDict()


def remember(token: str, recipe: Recipe) -> None:
    """Note how the call that was refused with this credit was planned."""
    _recipes_by_token[token] = recipe
    if len(_recipes_by_token) > _MOST_REFUSALS:
        _recipes_by_token.popitem(last=False)


def plan_with_credit(
    request: Json, decision: Decision, bundle: Bundle | None, scope: Scope, hints: Hints
) -> tuple[PlannedRequest, Recipe]:
    """Plan a Messages request, which may redeem a credit. The recipe is for a retry, should this call be refused."""
    own = plan_request("anthropic", request, decision, bundle, scope, hints)
    refused = _recipes_by_token.get(_token_in(request))
    if refused is None:
        return own, Recipe.of(own, decision, hints)
    repeated = _as_refused(request, refused, bundle, scope)
    if repeated.request == own.request:
        return own, Recipe.of(own, decision, hints)
    is_as_sent = repeated.reuse_key == refused.reuse_key and repeated.hints.sensitive == own.hints.sensitive
    if is_as_sent and _is_allowed(repeated, decision, bundle):
        return repeated, refused
    return replace(own, request=_without_claim(own.request)), Recipe.of(own, decision, hints)


def _token_in(request: Json) -> str:
    credit = request.get(_TOKEN_FIELD)
    if isinstance(credit, Mapping):
        credit = credit.get("token")
    return str(credit or "")


def _as_refused(request: Json, refused: Recipe, bundle: Bundle | None, scope: Scope) -> PlannedRequest:
    """The retry may add the refused model's partial answer. That is left out of planning, or markers could move."""
    messages = list(request["messages"])
    original = request | {"messages": messages[: refused.message_count]}
    planned = plan_request("anthropic", original, refused.decision, bundle, scope, refused.hints)
    continued = [*planned.request["messages"], *messages[refused.message_count :]]
    return replace(planned, request=planned.request | {"messages": continued})


def _is_allowed(repeated: PlannedRequest, decision: Decision, bundle: Bundle | None) -> bool:
    """Whether the new model's decision lets the refused request's markers go to it."""
    if not repeated.requested:
        return True
    return decision.emit_markers and not exceeds_consent(repeated.ttl_seconds, decision, bundle)


def _without_claim(request: Json) -> Json:
    """For a retry that holacache has made differ from the refused request. A strict claim would get a 400."""
    credit = request[_TOKEN_FIELD]
    if isinstance(credit, Mapping):
        return request | {_TOKEN_FIELD: {**credit, "mode": "best_effort"}}
    # The form with a mode needs a beta header that the caller may not have sent.
    return {name: value for name, value in request.items() if name != _TOKEN_FIELD}
