import hashlib
import json
from collections.abc import Iterator

from django.conf import settings

from holacache.audit.checkpoints import Checkpoint
from holacache.audit.keyring import load_keyring
from holacache.audit.verify import Broken, Chain
from tenants.api.downloads import JsonLines
from tenants.ledger.changes import Actor, audited_change
from tenants.ledger.models import LedgerEntry

_ENTRIES_AT_A_TIME = 200


def export_ledger(actor: Actor, action: str = "ledger.exported", details: object = None) -> Iterator[bytes]:
    """Records the export at once. The lines end with that record, and then the checkpoint."""
    key = load_keyring(settings.SECRET_KEY).current
    with audited_change(actor) as change:
        last = change.record(action, f"tenant:{change.tenant.slug}", after=details)
    last_hash = hashlib.sha256(last.canonical.encode()).hexdigest()

    def lines() -> Iterator[bytes]:
        yield from (entry + b"\n" for entry in _entries(last.seq))
        yield Checkpoint.signed(key, change.tenant.slug, last.seq, last_hash, change.time).line()

    return lines()


def ledger_download(actor: Actor, tenant_slug: str) -> JsonLines:
    return JsonLines(f"holacache-{tenant_slug}-ledger.jsonl", export_ledger(actor))


def check_chain() -> tuple[int, str | None]:
    """How many entries there are, and what is wrong with their links."""
    chain, last_seq = Chain(), LedgerEntry.objects.latest("seq").seq
    try:
        for canonical in _entries(last_seq):
            chain.add(json.loads(canonical), canonical)
        chain.end(chain.hash)
    except Broken as broken:
        return last_seq, str(broken)
    except (ValueError, AttributeError):
        return last_seq, f"Entry {chain.seq + 1} cannot be read."
    return last_seq, None


def _entries(last_seq: int) -> Iterator[bytes]:
    rows, reached = LedgerEntry.objects.filter(seq__lte=last_seq).order_by("seq").values_list("seq", "canonical"), 0
    while some := list(rows.filter(seq__gt=reached)[:_ENTRIES_AT_A_TIME]):
        yield from (canonical.encode() for _, canonical in some)
        reached = some[-1][0]
