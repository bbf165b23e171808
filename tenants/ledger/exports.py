"""Exports the ledger, and checks its hash chain."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from django.conf import settings

from holacache.audit.checkpoints import Checkpoint
from holacache.audit.keyring import load_keyring
from holacache.audit.verify import Chain, VerificationError
from tenants.api.downloads import JsonLines
from tenants.ledger.changes import Actor, audited_change
from tenants.ledger.models import LedgerEntry

# A choice: the ledger is read in batches, so that memory does not grow with it.
_ENTRIES_AT_A_TIME = 200


def export_ledger(actor: Actor, action: str = "ledger.exported", details: object = None) -> Iterator[bytes]:
    """The lines of an export, which end with the record of this export and then a signed checkpoint.

    The export is recorded at once, even if the lines are never read.
    """
    key = load_keyring(settings.SECRET_KEY).current
    with audited_change(actor) as change:
        last = change.record(action, f"tenant:{change.tenant.slug}", after=details)
    last_hash = last.sha256()

    def lines() -> Iterator[bytes]:
        for entry in _entries(last.seq):
            yield entry + b"\n"
        yield Checkpoint.signed(key, change.tenant.slug, last.seq, last_hash, change.time).line()

    return lines()


def ledger_download(actor: Actor, tenant_slug: str) -> JsonLines:
    return JsonLines(f"holacache-{tenant_slug}-ledger.jsonl", export_ledger(actor))


class ChainCheck(NamedTuple):
    length: int
    # None if the chain is whole.
    problem: str | None


def check_chain() -> ChainCheck:
    """How many entries there are, and what is wrong with their links."""
    chain = Chain()
    last_seq = LedgerEntry.objects.latest("seq").seq
    try:
        for canonical in _entries(last_seq):
            chain.add(json.loads(canonical), canonical)
        chain.end(chain.hash)
    except VerificationError as broken:
        return ChainCheck(last_seq, str(broken))
    except (ValueError, AttributeError):
        return ChainCheck(last_seq, f"Entry {chain.seq + 1} cannot be read.")
    return ChainCheck(last_seq, None)


def _entries(last_seq: int) -> Iterator[bytes]:
    """The stored bytes of each entry up to `last_seq`, in order."""
    rows = LedgerEntry.objects.filter(seq__lte=last_seq).order_by("seq").values_list("seq", "canonical")
    last_read = 0
    while batch := list(rows.filter(seq__gt=last_read)[:_ENTRIES_AT_A_TIME]):
        for seq, canonical in batch:
            yield canonical.encode()
            last_read = seq
