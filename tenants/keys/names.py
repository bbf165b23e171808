"""The ledger knows a key by its id. People know it by its name."""

import json
from contextlib import suppress
from functools import cached_property

from tenants.ledger.models import LedgerEntry


class ActorNames:
    """For the tenant in scope. The names come from the ledger, which outlives a revoked key."""

    def of(self, actor: str) -> str:
        if actor.startswith("key:") and actor in self._key_names:
            return f"the key “{self._key_names[actor]}” ({actor})"
        return actor

    @cached_property
    def _key_names(self) -> dict[str, str]:
        names = {}
        creations = LedgerEntry.objects.filter(canonical__startswith='{"action":"key.created"')
        for canonical in creations.values_list("canonical", flat=True):
            # The ledger's page has to open on a damaged ledger, to say that it is.
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(canonical)
                names[entry["object"]] = entry["after"]["name"]
        return names
