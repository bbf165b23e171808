"""The route that lists the events which the job has set aside."""

from datetime import datetime

from msgspec import Struct

from diagnostics.storage.models.rollups import SetAside
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import READERS


class SetAsideInfo(Struct):
    """`id` is the event's. One that `is_counted` is in the figures, as it was before a new price or consent."""

    id: str
    workspace: str
    error: str
    is_counted: bool
    set_aside_at: datetime

    @classmethod
    def of(cls, set_aside: SetAside) -> "SetAsideInfo":
        return cls(
            id=set_aside.call_id,
            workspace=set_aside.workspace.slug,
            error=set_aside.error,
            is_counted=set_aside.row is None,
            set_aside_at=set_aside.created_at,
        )


class SetAsideEvents(TenantView):
    @endpoint(READERS, query=PageQuery)
    def get(self) -> Page[SetAsideInfo]:
        """List the events that made the job fail."""
        return paginate(self, SetAside.objects.select_related("workspace"), SetAsideInfo.of)
