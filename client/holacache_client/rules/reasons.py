"""Each invalidation and bypass reason in words: its label, and how to fix it. Pages, alerts and logs share these."""

from typing import NamedTuple


class Meaning(NamedTuple):
    label: str
    fix: str


LOSSES: dict[str, Meaning] = {
    "instructions": Meaning("Instructions changed", "Move clocks and per-call values out of the system prompt."),
    "tools": Meaning("Tools changed", "Keep the tool list the same from call to call."),
    "history": Meaning("History was edited", "Append to the history, and compact it less often."),
    "expired": Meaning("The cache expired", "Pauses outlast the TTL. Try a longer one."),
    "model": Meaning("The model changed", "Keep a session on one model."),
    "parameters": Meaning("Parameters changed", "Keep tool choice, thinking and format the same."),
    "profile": Meaning("The profile changed", "Keep one profile for a session."),
    "policy": Meaning("The policy changed", "Expected once after an edit."),
    "ttl": Meaning("The TTL changed", "Expected once after an edit."),
    "authorization": Meaning("Authorization changed", "Expected after a new principal, consent or privacy revision."),
    "workspace": Meaning("The workspace changed", "Expected once after a move."),
    "schema": Meaning("The client's keys changed", "Expected once after an upgrade."),
    "unexplained": Meaning("Unexplained", "The provider dropped it, or the events have no segment hashes."),
}

BYPASSES: dict[str, Meaning] = {
    "policy_unavailable": Meaning(
        "No policy reached the agent",
        "Check the agent's HOLACACHE_URL and HOLACACHE_KEY, and that the server is running.",
    ),
    "off": Meaning("Caching is off", "Set the mode to automatic for this agent, seat and model."),
    "disabled": Meaning("Caching is disabled", "If that is not meant, set the mode to automatic."),
    "capability": Meaning(
        "The model is not known to cache", "Add a capability or an alias for it, or name its provider in wrap()."
    ),
    "retention": Meaning("No consent", "Grant a consent that covers the retention."),
    "ttl": Meaning("The TTL cannot be used", "Use a TTL that the model lists, in the agent's own markers too."),
    "ambient": Meaning(
        "The agent is ambient", "If it calls often enough to read what it writes, clear its ambient flag."
    ),
    "reuse": Meaning("Too few expected reuses", "Raise expected_reuses, or use a shorter TTL."),
    "partition": Meaning(
        "No session was named", "Name the session, principal or run in scope() or wrap(), or widen sharing."
    ),
    "sensitivity": Meaning(
        "Sensitive data comes first", "Move tainted and restricted data after the stable part of the prompt."
    ),
    "breakpoints": Meaning("A breakpoint is bad", "Correct the breakpoints, or set the mode to automatic."),
    "size": Meaning(
        "The prefix is too small", "Move stable content to the front of the prompt. A short prompt needs no fix."
    ),
}
