from datetime import timedelta

from diagnostics.storage.models.events import Receipt
from tests.clock import TODAY, stopped_at
from tests.organisation import event


def receipts_after(tenant, days):
    with stopped_at(TODAY + timedelta(days=days)):
        tenant.purge()
    with tenant.scope():
        return Receipt.objects.count()


def test_by_default_old_logs_can_be_imported_again_for_two_years(acme):
    events = [event(read=1) for _ in range(3)]
    acme.report(*events)
    acme.run_job()
    assert receipts_after(acme, days=730) == 3
    assert acme.report(*events)["duplicates"] == 3
    assert receipts_after(acme, days=800) == 0


def test_a_call_whose_receipt_is_gone_is_refused_and_not_counted_again(acme, stranger):
    acme.owner.put("retention", {"raw_event_days": 1, "receipt_months": 1})
    old = [event(second, read=1) for second in range(300)]
    for tenant in (acme, stranger):
        tenant.report(*old)
    with stopped_at(TODAY + timedelta(days=20)):
        acme.report(newer := event(300, read=1))
    acme.run_job()
    assert (receipts_after(acme, days=45), receipts_after(stranger, days=45)) == (1, 300)

    answer = acme.agent.post("events", {"events": [old[-1], newer, event(301, read=1)]})
    assert (answer["accepted"], answer["duplicates"]) == (1, 1)
    assert [(each["index"], "oldest receipt" in each["detail"]) for each in answer["rejected"]] == [(0, True)]
    assert acme.summary()["calls"] == 302
