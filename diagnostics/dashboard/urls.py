"""The URLs of a tenant's pages, under /t/{tenant}/."""

from django.urls import path

from diagnostics.advice import pages as advice
from diagnostics.alerts import pages as alerts
from diagnostics.autopilot import pages as autopilot
from diagnostics.catalog.pages import capabilities, cards, prices
from diagnostics.compliance import pages as compliance
from diagnostics.dashboard.pages import budgets, overview, policy, policy_edits, policy_yaml, spend
from diagnostics.reconciliation import pages as reconciliation
from diagnostics.replay import pages as replay
from diagnostics.reports.pages import fleet, runs
from diagnostics.retention import pages as retention
from tenants.consent import pages as consent
from tenants.keys import pages as keys
from tenants.members.pages import settings as members
from tenants.workspaces import pages as workspaces

# Models and runs are named in the query, because their ids may hold slashes and dots.
_PAGES = (
    ("", overview.Overview, "overview"),
    ("spend", spend.Spend, "spend"),
    ("spend/bill", reconciliation.Bill, "bill"),
    ("spend/budgets/new", budgets.NewBudget, "new-budget"),
    ("spend/budgets/<uuid:id>/remove", budgets.RemoveBudget, "remove-budget"),
    ("advice", autopilot.AdviceWithAutopilot, "advice"),
    ("advice/autopilot", autopilot.EditSwitch, "autopilot"),
    ("advice/what-if", replay.WhatIf, "what-if"),
    ("advice/refresh", advice.Refresh, "refresh-advice"),
    ("advice/<uuid:id>/apply", advice.Apply, "apply-advice"),
    ("advice/<uuid:id>/undo", advice.Undo, "undo-advice"),
    ("models", cards.Models, "models"),
    ("models/edit", policy_edits.EditModel, "edit-model"),
    ("models/delete", cards.DeleteModel, "delete-model"),
    ("runs", runs.Runs, "runs"),
    ("runs/timeline", runs.Run, "run"),
    ("policy", policy.Policy, "policy"),
    ("policy/revision", policy.Revision, "revision"),
    ("policy/why", policy.Why, "why"),
    ("policy/new", policy_edits.NewEntry, "new-entry"),
    ("policy/edit", policy_edits.EditSettings, "edit-settings"),
    ("policy/yaml", policy_yaml.EditYaml, "edit-yaml"),
    ("fleet", fleet.Fleet, "fleet"),
    ("compliance", compliance.Compliance, "compliance"),
    ("compliance/evidence", compliance.Evidence, "evidence"),
    ("compliance/ledger", compliance.Ledger, "ledger"),
    ("compliance/ledger/export", compliance.LedgerExport, "ledger-export"),
    ("settings", workspaces.Workspaces, "settings"),
    ("settings/workspaces/new", workspaces.NewWorkspace, "new-workspace"),
    ("settings/workspaces/end-reuse", workspaces.EndReuse, "end-reuse"),
    ("settings/workspaces/emails", workspaces.RecordEmails, "record-emails"),
    ("settings/workspaces/delete", retention.DeleteWorkspace, "delete-workspace"),
    ("settings/keys", keys.Keys, "settings-keys"),
    ("settings/keys/new", keys.NewKey, "new-key"),
    ("settings/keys/<uuid:id>/revoke", keys.RevokeKey, "revoke-key"),
    ("settings/keys/<uuid:id>/rotate", keys.RotateKey, "rotate-key"),
    ("settings/members", members.Members, "settings-members"),
    ("settings/members/<int:id>", members.EditMember, "edit-member"),
    ("settings/invitations/new", members.Invite, "invite"),
    ("settings/invitations/<int:id>/withdraw", members.Withdraw, "withdraw"),
    ("settings/consents", consent.Consents, "settings-consents"),
    ("settings/consents/new", consent.NewConsent, "new-consent"),
    ("settings/consents/<uuid:id>/revoke", consent.RevokeConsent, "revoke-consent"),
    ("settings/capabilities", capabilities.Capabilities, "settings-capabilities"),
    ("settings/capabilities/new", capabilities.NewCapability, "new-capability"),
    ("settings/capabilities/remove", capabilities.RemoveCapability, "remove-capability"),
    ("settings/prices", prices.Prices, "settings-prices"),
    ("settings/prices/new", prices.NewPrice, "new-price"),
    ("settings/prices/discounts/new", prices.NewDiscount, "new-discount"),
    ("settings/alerts", alerts.Alerts, "settings-alerts"),
    ("settings/alerts/new", alerts.NewChannel, "new-channel"),
    ("settings/alerts/<uuid:id>/test", alerts.TestChannel, "test-channel"),
    ("settings/alerts/<uuid:id>/remove", alerts.RemoveChannel, "remove-channel"),
    ("settings/data", retention.Data, "settings-data"),
    ("settings/data/retention", retention.EditRetention, "edit-retention"),
    ("settings/data/erase-user", retention.EraseUser, "erase-user"),
    ("settings/data/export", retention.ExportTenant, "export-tenant"),
    ("settings/data/delete", retention.DeleteTenant, "delete-tenant"),
)

urlpatterns = [path(route, view.as_view(), name=name) for route, view, name in _PAGES]
