"""Claude Code's spans and log records, which have attributes of their own."""

from diagnostics.otlp.events import FIVE_MINUTES, ONE_HOUR, new_event, start_from_duration
from diagnostics.otlp.records import Attributes, Record
from diagnostics.otlp.values import as_id, as_micros, as_model, as_revision, token_count
from holacache_client.rules.claude_code import AGENT, MAIN_SEAT, SUBAGENT_SEAT
from holacache_client.rules.events import Event
from holacache_client.rules.providers import provider_of_model
from holacache_client.rules.usage import from_exclusive

SPAN = "claude_code.llm_request"
_ERROR_EVENT = "api_error"
EVENTS = ("api_request", _ERROR_EVENT)
# How `query_source` begins for the main conversation.
_MAIN_THREADS = ("repl_main_thread", "sdk", "main")
# By `anthropic.provider`. With its other values, such as `gateway`, the model's id is the only clue.
_PROVIDERS = {"foundry": "azure", "bedrock": "bedrock", "mantle": "bedrock", "vertex": "vertex"}


def call_in_span(span: Record) -> Event:
    return _call(span, has_failed=span.has_failed or span.attributes.get("tool.success") in (False, "false"))


def call_in_log(log: Record, name: str) -> Event:
    start_from_duration(log)
    # Many of its log records share one span, so the span's id cannot name the call.
    log.span_id = ""
    return _call(log, has_failed=name == _ERROR_EVENT)


def _call(record: Record, has_failed: bool) -> Event:
    attributes = record.attributes
    model = as_model(attributes.get("tool.model") or attributes.get("model"))
    provider = _PROVIDERS.get(str(attributes.get("tool.anthropic.provider"))) or provider_of_model(model) or "anthropic"

    request_id = as_id(attributes.get("tool.request_id"))
    call_id = request_id
    # A failed attempt cannot go by the client's id, because its retry has the same one.
    if not call_id and not has_failed:
        call_id = as_id(attributes.get("tool.client_request_id"))

    # Both parts of the split are 0 where the API gave none. The write's TTL then stays unknown.
    split = {
        FIVE_MINUTES: token_count(attributes, "tool.cache_creation_5m_tokens"),
        ONE_HOUR: token_count(attributes, "tool.cache_creation_1h_tokens"),
    }
    usage = from_exclusive(
        token_count(attributes, "tool.input_tokens"),
        token_count(attributes, "tool.cache_read_tokens"),
        token_count(attributes, "tool.cache_creation_tokens"),
        token_count(attributes, "tool.output_tokens"),
        split,
    )

    event = new_event(record, call_id, request_id, provider, model, usage)
    event.agent = event.agent or AGENT
    thread = _side_thread(attributes)
    event.seat = event.seat or (SUBAGENT_SEAT if thread else MAIN_SEAT)
    if event.agent == AGENT:
        # Managed settings follow the policy of this agent alone.
        event.policy_revision = as_revision(attributes.get("policy_revision", record.resource.get("policy_revision")))
    event.reported_cost_micros = as_micros(attributes.get("tool.cost_usd"))
    if has_failed:
        event.status = "failed"
    if attributes.get("tool.speed") == "fast":
        event.service_tier = "fast"
    if event.session and thread:
        event.session = as_id(f"{event.session}:{thread}")
    return event


def _side_thread(attributes: Attributes) -> str | None:
    """What names a sub-agent or a side query. Each has a prefix of its own, and so a session."""
    if sub_agent := attributes.get("tool.agent_id"):
        return str(sub_agent)
    query_source = str(attributes.get("tool.query_source", "main"))
    if query_source.startswith(_MAIN_THREADS):
        return None
    return query_source
