"""The edit that gives one seat and model other settings, and changes nothing for any other."""

from typing import Any

from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Document
from tenants.policy.edits import Place, with_settings


def place_of(labels: PolicyTarget) -> Place:
    return Place(labels.agent, labels.seat if labels.agent else None, f"{labels.provider}/{labels.model}")


def edited(document: Document, place: Place, settings: dict[str, Any]) -> Document:
    agent = document.get("agents", {}).get(place.agent, {})
    if place.seat and agent.get("unlisted_seats") == "off" and place.seat not in agent.get("seats", {}):
        # Listing the seat would turn its other models on.
        document = with_settings(document, place._replace(target=None), {"mode": "off"})
    return with_settings(document, place, settings)


def restored(document: Document, place: Place, settings: dict[str, Any], was_listed: bool) -> Document:
    document = with_settings(document, place, settings)
    seats = document.get("agents", {}).get(place.agent, {}).get("seats", {})
    if not was_listed and seats.get(place.seat) in ({}, {"mode": "off"}):
        del seats[place.seat]
    return document
