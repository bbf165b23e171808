"""The edit of a policy that gives one seat and model other settings, and changes nothing for any other."""

from typing import Any

from holacache_client.rules.claude_code import is_claude_code
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Document
from tenants.policy.edits import Place, with_settings


def place_of(target: PolicyTarget) -> Place:
    """Where a policy document holds the settings of this seat and model."""
    # A document lists seats only under an agent.
    seat = target.seat if target.agent else None
    # Claude Code has one setting for all of a seat's models.
    model = "*" if is_claude_code(target) else target.model
    return Place(target.agent, seat, f"{target.provider}/{model}")


def listed_seats(document: Document, agent: str | None) -> dict[str | None, Any]:
    """The entries of the seats that a document lists for an agent, by name."""
    seats: dict[str | None, Any] = _agent_entry(document, agent).get("seats", {})
    return seats


def restored(document: Document, place: Place, settings: dict[str, Any], was_listed: bool) -> Document:
    """Undo `with_settings_alone`: put the earlier settings back, and take the seat out if only that edit listed it."""
    document = with_settings(document, place, settings)
    seats = listed_seats(document, place.agent)
    if not was_listed and seats.get(place.seat) in ({}, {"mode": "off"}):
        del seats[place.seat]
    return document


def _agent_entry(document: Document, agent: str | None) -> Document:
    entry: Document = document.get("agents", {}).get(agent, {})
    return entry
