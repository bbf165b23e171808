"""A policy document's JSON Schema, from the same table that checks documents."""

from typing import Any

from holacache_client.rules.settings import AMBIENT, SETTINGS, UNLISTED_SEATS


def _closed(**properties: Any) -> dict[str, Any]:
    """An object with these properties, and no others."""
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _by_name(schema: dict[str, Any], description: str) -> dict[str, Any]:
    """An object whose keys the user chooses, and whose values all have this schema."""
    return {"type": "object", "additionalProperties": schema, "description": description}


def _document(setting_schemas: dict[str, Any], unlisted_seats: dict[str, Any]) -> dict[str, Any]:
    fields = {name: schema | {"description": SETTINGS[name].help} for name, schema in setting_schemas.items()}
    settings = _closed(**fields)
    models = _by_name(settings, "By provider/model or provider/*.")
    agent = _closed(
        defaults=settings,
        models=models,
        seats=_by_name(_closed(**fields, models=models), "By seat."),
        ambient=AMBIENT.schema | {"description": "The agent calls too rarely to read what it writes."},
        unlisted_seats=unlisted_seats,
    )
    document = _closed(
        defaults=settings,
        models=models,
        agents=_by_name(agent, "By agent."),
        paid_write_providers={"type": "array", "items": {"type": "string"}},
        locked={"type": "array", "items": {"enum": list(SETTINGS)}, "description": "In the tenant's document only."},
    )
    example = {
        "defaults": {"mode": "automatic", "share_instructions": True},
        "models": {"anthropic/*": {"ttl_seconds": 3600}},
    }
    return document | {"examples": [example]}


def _or_unquoted_off(schema: dict[str, Any]) -> dict[str, Any]:
    """The same choices, and also false: that is how tools that read YAML 1.1 see an unquoted `off`."""
    return {"enum": [*schema["enum"], False]}


# A document as the API takes it.
_SETTING_SCHEMAS = {name: setting.type.schema for name, setting in SETTINGS.items()}
POLICY_DOCUMENT = _document(_SETTING_SCHEMAS, UNLISTED_SEATS.schema)

# A document as people type it in YAML, where a TTL can also be a duration.
_DURATION = {"type": "string", "pattern": "^[1-9][0-9]{0,5} *[smhSMH]?$", "examples": ["5m", "1h"]}
_YAML_SETTING_SCHEMAS = _SETTING_SCHEMAS | {
    "mode": _or_unquoted_off(_SETTING_SCHEMAS["mode"]),
    "ttl_seconds": {"anyOf": [_SETTING_SCHEMAS["ttl_seconds"], _DURATION]},
}
POLICY_FILE = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "holacache policy",
    **_document(_YAML_SETTING_SCHEMAS, _or_unquoted_off(UNLISTED_SEATS.schema)),
}
