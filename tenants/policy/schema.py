"""A policy document's JSON Schema, from the same table that checks documents."""

from typing import Any

from holacache_client.rules.settings import AMBIENT, SETTINGS, UNLISTED_SEATS


def _closed(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _by_name(schema: dict[str, Any], description: str) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": schema, "description": description}


def _document(fields: dict[str, Any], unlisted_seats: dict[str, Any]) -> dict[str, Any]:
    fields = {name: schema | {"description": SETTINGS[name].help} for name, schema in fields.items()}
    settings = _closed(**fields)
    models = _by_name(settings, "By provider/model or provider/*.")
    agent = _closed(
        defaults=settings,
        models=models,
        seats=_by_name(_closed(**fields, models=models), "By seat."),
        ambient=AMBIENT.schema | {"description": "The agent calls too rarely to read what it writes."},
        unlisted_seats=unlisted_seats,
    )
    return _closed(
        defaults=settings,
        models=models,
        agents=_by_name(agent, "By agent."),
        paid_write_providers={"type": "array", "items": {"type": "string"}},
        locked={"type": "array", "items": {"enum": list(SETTINGS)}, "description": "In the tenant's document only."},
    ) | {"examples": [{"defaults": {"mode": "automatic"}, "models": {"anthropic/*": {"ttl_seconds": 3600}}}]}


def _or_unquoted_off(schema: dict[str, Any]) -> dict[str, Any]:
    """Tools that read YAML 1.1 see false there."""
    return {"enum": [*schema["enum"], False]}


_FIELDS = {name: setting.type.schema for name, setting in SETTINGS.items()}
POLICY_DOCUMENT = _document(_FIELDS, UNLISTED_SEATS.schema)

_DURATION = {"type": "string", "pattern": "^[1-9][0-9]{0,5} *[smhSMH]?$", "examples": ["5m", "1h"]}
_AS_TYPED = {"mode": _or_unquoted_off(_FIELDS["mode"]), "ttl_seconds": {"anyOf": [_FIELDS["ttl_seconds"], _DURATION]}}
POLICY_FILE = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "holacache policy",
    **_document(_FIELDS | _AS_TYPED, _or_unquoted_off(UNLISTED_SEATS.schema)),
}
