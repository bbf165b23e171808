"""The routes that read and set how long data is kept."""

from tenants.api.fields import Input, WholeNumber
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import READERS, WRITERS
from tenants.retention.services import Retention, set_retention
from tenants.workspaces.models import Tenant

# A choice: ten years for each.
_MAX_RAW_EVENT_DAYS = 3650
_MAX_ROLLUP_MONTHS = 120


class NewRetention(Input):
    raw_event_days = WholeNumber(1, _MAX_RAW_EVENT_DAYS, required=False)
    rollup_months = WholeNumber(1, _MAX_ROLLUP_MONTHS, required=False)
    receipt_months = WholeNumber(1, _MAX_ROLLUP_MONTHS, required=False)


class RetentionSettings(TenantView):
    @endpoint(READERS)
    def get(self) -> Retention:
        """Read how long data is kept."""
        return Retention.of(Tenant.objects.get())

    @endpoint(WRITERS, body=NewRetention)
    def put(self) -> Retention:
        """Set how long data is kept.

        A field that is left out stays. What is past a shorter period is purged within minutes, for good.
        """
        return set_retention(self.caller.actor, **self.body)
