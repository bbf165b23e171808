"""One reply from Claude may be the work of several models, and each is billed at its own rates.

The reply's top-level counts are those of the model that answered. `usage.iterations` also lists the advisors that it
consulted and the models that declined before it. Each of those becomes an event of its own: a side call.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from holacache_client.rules.events import Event
from holacache_client.rules.json_values import value_at
from holacache_client.rules.labels import ID_LENGTH, MODEL_LENGTH, as_label
from holacache_client.rules.usage import COUNT_LIMIT, AnthropicIteration, AnthropicUsage, Usage, check_sums, combined

# A refusal before any output is free, except in these categories:
# https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback/pricing
_BILLED_CATEGORIES = ("bio", "frontier_llm", "reasoning_extraction")
_SAMPLING_TYPES = ("message", "fallback_message")
# A choice, far above what a real reply has. It keeps one event from becoming thousands.
_MOST_SIDE_CALLS = 100
_FIELDS_OF_THE_REQUEST = (
    "session",
    "provider_request_id",
    "service_tier",
    "requested",
    "ttl_seconds",
    "prefix_tokens",
    "latency_ms",
    "bypass_reason",
    "invalidation_reason",
    "reuse_key",
    "segments",
    "billed",
    "first_read_tokens",
    "held_tokens",
    "reported_cost_micros",
    "former_id",
)


class Refusals:
    """What a reply says of the attempts that were refused. Its usage says only how many tokens they took."""

    def __init__(self) -> None:
        self.is_whole_reply_refused = False
        self.final_category: object = None
        # By the model that took over, since only that one is always given by its canonical id.
        self.category_before: dict[str, object] = {}

    def take_message(self, message: Mapping[str, Any]) -> None:
        """Read a message, or the `delta` that ends its stream."""
        if message.get("stop_reason") == "refusal":
            self.is_whole_reply_refused = True
            self.final_category = value_at(message, "stop_details", "category")
        content = message.get("content")
        if isinstance(content, list):
            for block in content:
                self.take_block(block)

    def take_block(self, block: object) -> None:
        if value_at(block, "type") == "fallback":
            next_model = value_at(block, "to", "model")
            self.category_before[str(next_model)] = value_at(block, "trigger", "category")


def calls_of_reply(event: Event, usage: AnthropicUsage, refusals: Refusals | None = None) -> list[Event]:
    """The reply's own event, completed from its usage, and then its side calls."""
    refusals = refusals or Refusals()
    iterations = usage.iterations or []
    call = replace(event, service_tier=event.service_tier or usage.special_tier)
    if usage.inference_geo == "us":
        call.inference_geo = "us"
    if refusals.is_whole_reply_refused:
        call.billed = _is_billed(usage.counts(), refusals.final_category)

    own = [iteration for iteration in iterations if iteration.type in (*_SAMPLING_TYPES, "compaction")]
    declined: list[Event] = []
    if fallback_model := _fallback_model(iterations):
        declined = list(_declined_attempts(call, iterations, fallback_model, refusals))
        own = [iteration for iteration in own if iteration.model in (None, fallback_model)]
        call.model = _as_model(fallback_model)
    _note_cache_use(call, own)
    side_calls = [*declined, *_advisor_calls(call, iterations)]
    return [call, *side_calls[:_MOST_SIDE_CALLS]]


def _is_billed(usage: Usage, category: object) -> bool:
    return bool(usage.output) or category in _BILLED_CATEGORIES


def _fallback_model(iterations: list[AnthropicIteration]) -> str | None:
    for iteration in iterations:
        if iteration.type == "fallback_message":
            return iteration.model
    return None


def _note_cache_use(call: Event, own_iterations: list[AnthropicIteration]) -> None:
    """Sums over iterations are right for money, but count the prefix once for each. Losses need the two ends."""
    sampled = [iteration for iteration in own_iterations if iteration.type in _SAMPLING_TYPES]
    if len(own_iterations) < 2 or not sampled:
        return
    call.first_read_tokens = own_iterations[0].cache_read_input_tokens
    last = sampled[-1].counts()
    held = (last.cache_read or 0) + (last.cache_write or 0)
    call.held_tokens = min(held, COUNT_LIMIT - 1)


def _declined_attempts(
    call: Event, iterations: list[AnthropicIteration], fallback_model: str, refusals: Refusals
) -> Iterator[Event]:
    sampled = [iteration for iteration in iterations if iteration.type in _SAMPLING_TYPES]
    attempts = []
    for model, turns in groupby(sampled, key=lambda iteration: iteration.model or fallback_model):
        attempts.append((model, reduce(combined, (turn.counts() for turn in turns))))
    for number, (model, usage) in enumerate(attempts[:-1], start=1):
        if model == fallback_model:
            continue
        next_model, _ = attempts[number]
        # It has no session. The conversation goes on from the attempt that answered, so only that one is compared.
        attempt = _side_call(call, f"declined.{number:02}", model, usage)
        attempt.billed = _is_billed(usage, refusals.category_before.get(next_model))
        attempt.service_tier = call.service_tier
        attempt.requested = call.requested
        attempt.ttl_seconds = call.ttl_seconds
        attempt.bypass_reason = call.bypass_reason
        yield attempt


def _advisor_calls(call: Event, iterations: list[AnthropicIteration]) -> Iterator[Event]:
    consulted = [iteration for iteration in iterations if iteration.type == "advisor_message"]
    for number, iteration in enumerate(consulted, start=1):
        advisor = _side_call(call, f"advisor.{number:02}", iteration.model or call.model, iteration.counts())
        if call.session:
            # An advisor has a prefix of its own.
            advisor.session = as_label(f"{call.session}:advisor", ID_LENGTH)
        # Fast mode is a setting of the model that answers.
        if call.service_tier != "fast":
            advisor.service_tier = call.service_tier
        yield advisor


def _side_call(call: Event, name: str, model: str, usage: Usage) -> Event:
    """An event with the call's time and labels, and none of what describes its request."""
    check_sums(usage)
    return replace(
        call,
        id=as_label(f"{call.id}:{name}", ID_LENGTH) or "",
        model=_as_model(model),
        usage=usage,
        **dict.fromkeys(_FIELDS_OF_THE_REQUEST),
    )


def _as_model(name: str) -> str:
    return as_label(name, MODEL_LENGTH) or ""
