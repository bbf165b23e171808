"""Gemini CLI's log records. It logs a reply twice: its own record has the cache count, and a GenAI one has the id."""

from diagnostics.otlp.events import new_event, start_from_duration
from diagnostics.otlp.records import Record
from diagnostics.otlp.values import as_model, token_count
from holacache_client.rules.events import Event
from holacache_client.rules.labels import made_up_id
from holacache_client.rules.usage import Usage, normalise_usage

_ERROR_EVENT = "gemini_cli.api_error"
EVENTS = ("gemini_cli.api_response", _ERROR_EVENT)
_PROVIDER_BY_AUTH_TYPE = {"vertex-ai": "vertex"}
# Gemini's own names for its counts, by Gemini CLI's.
_COUNTS = {
    "input_token_count": "prompt_token_count",
    "cached_content_token_count": "cached_content_token_count",
    "tool_token_count": "tool_use_prompt_token_count",
    "output_token_count": "candidates_token_count",
    "thoughts_token_count": "thoughts_token_count",
    "total_token_count": "total_token_count",
}


def call_in(log: Record, name: str) -> Event:
    attributes = log.attributes
    usage = Usage()
    if name != _ERROR_EVENT:
        counts = {api_name: token_count(attributes, f"tool.{cli_name}") for cli_name, api_name in _COUNTS.items()}
        usage = normalise_usage("gemini", counts)
    provider = _PROVIDER_BY_AUTH_TYPE.get(str(attributes.get("tool.auth_type")), "google")
    start_from_duration(log)
    call_id = shared_id(log, token_count(attributes, "tool.input_token_count"))
    log.span_id = ""
    event = new_event(log, call_id, None, provider, as_model(attributes.get("tool.model")), usage)
    if name == _ERROR_EVENT:
        event.status = "failed"
    return event


def shared_id(log: Record, input_tokens: int | None) -> str | None:
    """What the two records of one reply have in common, as an id. None for a record that is not Gemini CLI's."""
    attributes = log.attributes
    if "session" not in attributes or "tool.event.timestamp" not in attributes:
        return None
    return made_up_id("gemini", [attributes["session"], attributes["tool.event.timestamp"], input_tokens or 0])
