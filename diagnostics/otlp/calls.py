"""From a record to the event of its model call, if it is one.

This runs for every record, so the long function is divided by comments and not into further function calls.
"""

import re

from diagnostics.otlp import claude_code, codex, gemini_cli
from diagnostics.otlp.conventions import FRAMEWORKS, MODEL_OPERATIONS
from diagnostics.otlp.events import FIVE_MINUTES, ONE_HOUR, new_event
from diagnostics.otlp.records import Attributes, Record
from diagnostics.otlp.values import as_id, as_model, as_provider, token_count
from holacache_client.rules.events import Event
from holacache_client.rules.labels import as_label, is_placeholder
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG
from holacache_client.rules.usage import from_exclusive, from_inclusive
from tenants.workspaces.models import Workspace

_INFERENCE_EVENT = "gen_ai.client.inference.operation.details"
_PYDANTIC_AI = "pydantic-ai"
# Ollama numbers its replies from a small range, and instrumentations take it for OpenAI.
_is_reused_id = re.compile(r"chatcmpl-[0-9]{1,3}").fullmatch


def call_in_span(span: Record) -> Event | None:
    if span.name == claude_code.SPAN:
        return claude_code.call_in_span(span)
    return _conventional_call(span)


class LogCalls:
    """Finds the calls among the log records of one export."""

    def __init__(self, workspace: Workspace) -> None:
        self._codex = codex.CodexCalls(workspace)

    def call_in(self, log: Record) -> Event | None:
        name = str(log.attributes.get("event") or log.name)
        short_name = name.removeprefix("claude_code.")
        if short_name in claude_code.EVENTS and "tool.model" in log.attributes:
            return claude_code.call_in_log(log, short_name)
        if name.startswith(codex.EVENT_PREFIX):
            return self._codex.call_in(log, name)
        if name in gemini_cli.EVENTS:
            return gemini_cli.call_in(log, name)
        if name == _INFERENCE_EVENT:
            return _inference_call(log)
        return None


def _inference_call(log: Record) -> Event | None:
    attributes = log.attributes
    if attributes.keys().isdisjoint(["input", "output", "id", "error"]):
        # It was logged at the request, and another record has the reply.
        return None
    event = _conventional_call(log)
    if event and event.provider in ("google", "vertex") and not event.provider_request_id:
        event.provider_request_id = gemini_cli.shared_id(log, token_count(attributes, "input"))
    return event


def _conventional_call(record: Record) -> Event | None:
    """The call in a record that follows one of the conventions in `conventions.py`."""
    attributes = record.attributes

    # Is it a model call at all?
    operation = attributes.get("operation")
    if operation is None:
        # The oldest conventions name no operation.
        looks_like_call = "input" in attributes and "model" in attributes and "agent_name" not in attributes
        if not looks_like_call:
            return None
    elif str(operation).lower() not in MODEL_OPERATIONS:
        return None
    host = attributes.get("provider")
    if host in FRAMEWORKS:
        return None

    # Which call is it?
    model = as_model(attributes.get("model"))
    provider = as_provider(host, attributes.get("vendor"), model)
    request_id = as_id(attributes.get("request_id"))
    reply_id = as_id(attributes.get("id"))
    if reply_id and _is_reused_id(reply_id) and not SHIPPED_CATALOG.find(provider, model):
        reply_id = None
    if reply_id and is_placeholder(reply_id):
        reply_id = None

    # What did it use?
    input_tokens = token_count(attributes, "input")
    read = token_count(attributes, "read")
    write = token_count(attributes, "write")
    output = token_count(attributes, "output")
    if record.scope_name == _PYDANTIC_AI and input_tokens is not None:
        # It leaves out a count of zero.
        read = read or 0
    split = None
    if "write_5m" in attributes or "write_1h" in attributes:
        split = {FIVE_MINUTES: token_count(attributes, "write_5m"), ONE_HOUR: token_count(attributes, "write_1h")}
    if input_tokens is not None and _leaves_out_cache(attributes, model, input_tokens, read or 0, write or 0):
        usage = from_exclusive(input_tokens, read, write, output, split)
    else:
        usage = from_inclusive(input_tokens, read, write, output, split)

    event = new_event(record, reply_id, request_id, provider, model, usage)
    if record.has_failed or "error" in attributes:
        event.status = "failed"
    if "service_tier" in attributes:
        event.service_tier = as_label(str(attributes["service_tier"]))
    return event


def _leaves_out_cache(attributes: Attributes, model: str, input_tokens: int, read: int, write: int) -> bool:
    """By the conventions, the input includes the read and the write. Some emitters pass on a count that does not."""
    if read > input_tokens or ("claude" in model and read + write > input_tokens):
        return True
    if "total" not in attributes or not (read or write):
        return False
    output = token_count(attributes, "output") or 0
    return token_count(attributes, "total") == input_tokens + read + write + output
