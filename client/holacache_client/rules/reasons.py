"""What each reason means, in an admin's terms."""

from typing import NamedTuple


class Meaning(NamedTuple):
    label: str
    fix: str


LOSSES = {
    "instructions": Meaning("Instructions changed", "Move clocks and per-call values out of the system prompt."),
    "tools": Meaning("Tools changed", "Keep the tool list the same throughout a session."),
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
BYPASSES = {
    "policy_unavailable": Meaning("No policy reached the agent", "Check the agent's URL, key and network."),
    "off": Meaning("Caching is off", "Set the mode to Automatic."),
    "disabled": Meaning("Caching is disabled", "Set the mode to Automatic, if that is not meant."),
    "capability": Meaning("The model is not known to cache", "Add a capability or an alias in Settings."),
    "retention": Meaning("No consent", "Grant a consent that covers the retention."),
    "ttl": Meaning("The TTL cannot be used", "Choose one that the model lists."),
    "ambient": Meaning("The agent is ambient", "Clear the flag if it calls often enough to read its writes."),
    "reuse": Meaning("Too few expected reuses", "Raise the expected reuses, or shorten the TTL."),
    "partition": Meaning("No session was named", "Name one in the agent's code, or widen sharing."),
    "sensitivity": Meaning("Sensitive data comes first", "Move it after the stable part of the prompt."),
    "breakpoints": Meaning("A breakpoint is bad", "Correct it, or set the mode to Automatic."),
    "size": Meaning("The prefix is too small", "Move stable content to the front. Short prompts need no fix."),
}
