import pytest
from django.apps import apps
from django_scopes import ScopeError

from diagnostics.pipeline.job import process_pending
from diagnostics.storage.models.events import PurgedMonth
from diagnostics.storage.store import EventStore
from diagnostics.tasks import settle_workspace
from tenants.models import Attempt, Identity, Submission, Workspace
from tests.diagnostics.storage.test_packing import conversation
from tests.holacache.routes import furnish
from tests.organisation import event

MODELS = [model for app in ("tenants", "diagnostics") for model in apps.get_app_config(app).get_models()]
# Signing in comes before any tenant.
MODELS.remove(Attempt)
MODELS.remove(Identity)
# It holds only hashes.
MODELS.remove(Submission)


@pytest.mark.parametrize("model", MODELS)
def test_a_query_with_no_tenant_in_scope_raises(model):
    with pytest.raises(ScopeError):
        model.objects.count()


def test_a_tenant_in_scope_sees_none_of_anothers_rows(acme, stranger):
    acme.report(*conversation("long", 100, run="long"))
    furnish(acme)
    acme.owner.put("policy", {})
    with acme.scope():
        PurgedMonth.objects.create(workspace=Workspace.objects.get(), month="2020-01-01", last_seq=0, last_time=0)
    acme.member("owner").submit("settings/invitations/new", note="n", role="viewer")
    with acme.scope():
        own = {model: set(model.objects.values_list("pk", flat=True)) for model in MODELS}
    assert [model for model in MODELS if not own[model]] == []
    with stranger.scope():
        assert not any(own[model] & set(model.objects.values_list("pk", flat=True)) for model in MODELS)


def test_raw_sql_and_jobs_need_the_workspaces_own_tenant_in_scope(acme, stranger):
    with acme.scope():
        workspace = Workspace.objects.get()
    with pytest.raises(ScopeError):
        process_pending(workspace)
    with stranger.scope(), pytest.raises(ScopeError):
        EventStore(workspace)

    acme.report(event(read=1))
    settle_workspace(stranger.id, workspace.id)
    assert acme.owner.get("summary")["calls"] == 0
    settle_workspace(acme.id, workspace.id)
    assert acme.owner.get("summary")["calls"] == 1
