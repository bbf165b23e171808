"""The routes for the compliance report and its evidence."""

from dataclasses import replace

from diagnostics.compliance.evidence import evidence
from diagnostics.compliance.report import Compliance, compliance
from diagnostics.reports.api import Range, TargetFilters
from diagnostics.storage.selection import Selection
from tenants.api.downloads import Archive
from tenants.api.fields import Text
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import AUDITORS
from tenants.workspaces.services import workspaces_with_deleted


class AuditFilters(TargetFilters, Range):
    workspace = Text(required=False, help_text="Deleted workspaces of that name count too.")  # type: ignore[assignment]


class _Audited(TenantView):
    def selection(self) -> Selection:
        """The selected calls, with those of deleted workspaces."""
        selection = Selection.of(self.query)
        return replace(selection, workspaces=workspaces_with_deleted(self.query.get("workspace")))


class Classes(_Audited):
    @endpoint(AUDITORS, query=AuditFilters)
    def get(self) -> Compliance:
        """Class each call that asked for or got caching, by the consent in force at its time."""
        return compliance(self.selection())


class Evidence(_Audited):
    @endpoint(AUDITORS, query=AuditFilters)
    def get(self) -> Archive:
        """Download a period's evidence.

        A printable report, the consents and the findings as CSV, and the signed ledger.
        """
        return evidence(self.caller.actor, self.selection())
