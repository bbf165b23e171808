"""Inserts of many rows at once."""

import pytest
from django.db import IntegrityError, transaction

from diagnostics.storage.store import EventStore
from tenants.models import Workspace

pytestmark = pytest.mark.database


def test_a_conflict_raises_and_its_transaction_keeps_none_of_the_rows(acme):
    with acme.scope():
        store = EventStore(Workspace.objects.get())
        store.add_receipts({b"taken": 1})
        with pytest.raises(IntegrityError), transaction.atomic():
            store.add_receipts({b"before": 2, b"taken": 3, b"after": 4})
        assert store.receipts([b"before", b"taken", b"after"]) == {b"taken": 1}
