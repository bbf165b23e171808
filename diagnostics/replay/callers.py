"""What a seat's events show of the code that makes its calls. No event states either of these things outright."""

from collections.abc import Callable
from typing import Literal

from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.storage.calls import Call

# How the ids of OpenAI's replies start. The importer of Codex, which uses only the Responses API, makes its own.
_RESPONSES_IDS = ("resp_", "codex_")
_CHAT_COMPLETIONS_ID = "chatcmpl"
_SOURCES_WITH_NO_CLIENT = ("import", "otlp")


class Caller:
    """It learns from a seat's calls, oldest first. What one call shows holds until a later one shows otherwise."""

    def __init__(
        self, behaviour: CacheBehaviour, policy_ttl: Callable[[int], int | None], is_claude_code: bool = False
    ) -> None:
        """`policy_ttl` gives the TTL that a revision of the policy asks for, or None if it does not turn caching on."""
        self._behaviour = behaviour
        self._policy_ttl = policy_ttl
        # It caches by itself unless a policy says otherwise, and then gives way to the policy's TTL. It has no tags.
        self.is_claude_code = is_claude_code
        # The TTL of the markers that the agent sets itself. None if it is not seen to set any.
        self.own_ttl: int | None = None
        # Which of OpenAI's APIs it calls. None until a call shows that.
        self.api: Literal["chat", "responses"] | None = None

    def note(self, call: Call) -> None:
        if call.policy_revision is not None and self._behaviour.takes_markers and not self.is_claude_code:
            self._note_markers(call, call.policy_revision)
        if self._behaviour.ttls_of_responses_api:
            self._note_api(call)

    def could_renew(self, call: Call) -> bool:
        """Whether the client could keep this call's entry alive, once its agent had opted in."""
        if not call.session:
            return False
        # The client says no of every call that it bypassed, which tells nothing of what it would do with caching on.
        if call.can_keep_alive is not None and not call.bypass_reason:
            return call.can_keep_alive
        return call.source not in _SOURCES_WITH_NO_CLIENT and not self.is_claude_code and self.api != "chat"

    def _note_markers(self, call: Call, revision: int) -> None:
        if call.bypass_reason:
            # The client added nothing, so any marker is the agent's.
            if call.requested:
                self.own_ttl = call.ttl_seconds or self._behaviour.default_ttl
            elif call.bypass_reason == "off":
                self.own_ttl = None
            return
        policy_ttl = self._policy_ttl(revision)
        if policy_ttl is None or not call.ttl_seconds:
            return
        # The event has the longest TTL of the request's markers. A shorter one shows only in the writes.
        for ttl in (call.ttl_seconds, *call.writes()):
            if ttl != policy_ttl:
                self.own_ttl = ttl
                return
        if call.cache_write and self.own_ttl != policy_ttl:
            self.own_ttl = None

    def _note_api(self, call: Call) -> None:
        if call.call_id.startswith(_CHAT_COMPLETIONS_ID):
            self.api = "chat"
            return
        # Only the Responses API splits its writes by TTL.
        has_its_reply_format = call.call_id.startswith(_RESPONSES_IDS) or call.write_split is not None
        had_its_ttl = call.ttl_seconds in self._behaviour.ttls_of_responses_api and not call.bypass_reason
        if has_its_reply_format or had_its_ttl:
            self.api = "responses"
