"""Which fields each version of the event has. A server rejects an event with a field that it does not know."""

from typing import Any

# Every released server takes events of this version.
FIRST_EVENT_VERSION = 1
_FIELDS_ADDED_BY_VERSION = {
    2: ("inference_geo", "billed", "first_read_tokens", "held_tokens", "reported_cost_micros", "original", "former_id"),
    3: ("team", "user", "release"),
    4: ("purpose", "can_keep_alive"),
}
FIRST_VERSION_WITH_RENEWALS = 4
EVENT_VERSION = max(_FIELDS_ADDED_BY_VERSION)


def as_version(fields: dict[str, Any], version: int) -> dict[str, Any]:
    """An event's fields, as a server that takes `version` can read them."""
    older = dict(fields)
    for since, names in _FIELDS_ADDED_BY_VERSION.items():
        if since > version:
            for name in names:
                older.pop(name, None)
    if fields.get("former_id") and "former_id" not in older:
        # Such a server may have the call under that id, and cannot be told to replace it.
        older["id"] = fields["former_id"]
    if fields.get("billed") is False and "billed" not in older:
        # Such a server charges for every call but one that failed.
        older["status"] = "failed"
    return older
