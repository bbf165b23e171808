"""Codex's log records. A call is a `response.completed` event that has token counts."""

from collections import Counter

from django.utils import timezone

from diagnostics.otlp.events import new_event
from diagnostics.otlp.records import Record
from diagnostics.otlp.values import as_model, as_name, as_session_id, token_count
from diagnostics.storage.models.telemetry import CodexConversation
from holacache_client.rules import codex
from holacache_client.rules.events import Event
from holacache_client.rules.labels import made_up_id
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG
from holacache_client.rules.usage import from_inclusive
from tenants.workspaces.models import Workspace

EVENT_PREFIX = "codex."
_DEFAULT_PROVIDER = "openai"


class CodexCalls:
    """For one export."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._provider_names: dict[str | None, str] = {}
        self._shared_ids = codex.SharedIds(Counter[str]())
        self._shared_id_by_call: dict[str, str | None] = {}

    def call_in(self, log: Record, name: str) -> Event | None:
        attributes = log.attributes
        session = as_session_id(attributes.get("tool.conversation.id"))
        if name == "codex.conversation_starts" and session:
            self._note_provider(session, (as_name(attributes.get("tool.provider_name")) or _DEFAULT_PROVIDER).lower())
        if attributes.get("tool.event.kind") != "response.completed":
            return None
        input_tokens = token_count(attributes, "tool.input_token_count")
        if not input_tokens:
            # Each call has a second such event, with no counts.
            return None
        read = token_count(attributes, "tool.cached_token_count")
        write = token_count(attributes, "tool.cache_write_token_count")
        output = token_count(attributes, "tool.output_token_count")

        facts = [session, input_tokens, read or 0, output or 0]
        call_id = made_up_id("codex", [*facts, log.start])
        if call_id not in self._shared_id_by_call:
            self._shared_id_by_call[call_id] = self._shared_ids.next_for(*facts)
        model = as_model(attributes.get("tool.model"))
        provider = codex.provider(self._provider_name(session), model, SHIPPED_CATALOG)
        attributes.setdefault("session", session)
        # The service's name differs between the terminal, the app and `codex exec`. The session logs have none.
        attributes["service"] = codex.AGENT
        usage = from_inclusive(input_tokens, read, write, output)
        event = new_event(log, call_id, self._shared_id_by_call[call_id], provider, model, usage)
        event.service_tier = codex.service_tier(attributes.get("tool.service_tier"))
        return event

    def _note_provider(self, session: str, provider_name: str) -> None:
        self._provider_names[session] = provider_name
        if provider_name != _DEFAULT_PROVIDER:
            values = {"provider_name": provider_name, "day": timezone.now().date()}
            CodexConversation.objects.update_or_create(values, workspace=self._workspace, session=session)

    def _provider_name(self, session: str | None) -> str:
        if session not in self._provider_names:
            stored = CodexConversation.objects.filter(workspace=self._workspace, session=session or "").first()
            self._provider_names[session] = stored.provider_name if stored else _DEFAULT_PROVIDER
        return self._provider_names[session]
