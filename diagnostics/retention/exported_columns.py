"""What a tenant's export holds. A test fails on any table or column that is in neither list."""

from typing import NamedTuple

from django.db.models import Model

from diagnostics.advice.models import Advice, Autopilot, AutopilotStep
from diagnostics.alerts.models import Alert, Channel, Delivery
from diagnostics.budgets.models import Budget
from diagnostics.pricing.models import Discount, PriceSnapshot
from diagnostics.reconciliation.models import ProviderDay
from diagnostics.replay.models import ReplayJob
from diagnostics.storage.models.events import EventRow, PurgedMonth, Receipt, Series, SessionTail, WorkspaceCursor
from diagnostics.storage.models.findings import Finding
from diagnostics.storage.models.labels import Label, LabelRollup
from diagnostics.storage.models.rollups import LongRun, ReprocessRequest, Rollup, RunRollup, SetAside
from diagnostics.storage.models.telemetry import CodexConversation, UnusedRecords
from tenants.capabilities.models import CapabilityRow
from tenants.consent.models import Consent
from tenants.keys.models import Key
from tenants.ledger.models import LedgerEntry
from tenants.members.models import Attempt, Identity, Invitation, Member
from tenants.policy.models import PolicyRevision
from tenants.privacy.models import ErasedUser
from tenants.web.models import Submission
from tenants.workspaces.models import Tenant, Workspace


class ExportedTable(NamedTuple):
    """A table whose rows are exported as they are stored."""

    model: type[Model]
    # Its file is tables/NAME.jsonl.
    name: str
    # Column names, separated by spaces. The next two fields have the same form.
    columns: str
    # Those of `columns` that are stored as JSON text, and exported as JSON.
    json_columns: str = ""
    # The columns that never leave the server.
    secrets: str = ""


EXPORTED_TABLES = (
    ExportedTable(
        Tenant,
        "tenant",
        """id uid slug revision epoch is_simulated raw_event_days rollup_months receipt_months check_due_at created_at
        deleted_at""",
    ),
    ExportedTable(
        Workspace,
        "workspace",
        "tenant_id id uid slug revision other_changes privacy_revision record_emails created_at deleted_at",
        secrets="hashing_key",
    ),
    ExportedTable(CapabilityRow, "capabilityrow", "id tenant_id provider model fields"),
    ExportedTable(
        Consent,
        "consent",
        """id tenant_id uid provider workspace_id model max_retention_seconds notice_url notice_version notice_sha256
        approved_by expires_at recorded_by recorded_at revoked_by revoked_at""",
    ),
    ExportedTable(
        Key,
        "key",
        "id tenant_id uid name role workspace_id agent team user created_by created_at expires_at last_used_at",
        secrets="digest",
    ),
    ExportedTable(Member, "member", "id tenant_id user_id role created_at user__email"),
    ExportedTable(Invitation, "invitation", "id tenant_id inviter note role expires_at", secrets="digest"),
    ExportedTable(
        PolicyRevision,
        "policyrevision",
        "id tenant_id workspace_id revision document actor created_at",
        json_columns="document",
    ),
    ExportedTable(
        Advice,
        "advice",
        """id tenant_id uid workspace_id kind agent seat provider model saving_usd actionable change evidence based_on
        old_settings state applied_at revision replaced realised settled""",
        json_columns="replaced",
    ),
    ExportedTable(Autopilot, "autopilot", "id tenant_id workspace_id enabled settings first_revision left_alone"),
    ExportedTable(
        AutopilotStep,
        "autopilotstep",
        "id tenant_id workspace_id advice_id action before after reason revision created_at",
    ),
    ExportedTable(
        Alert,
        "alert",
        "id tenant_id uid kind subject workspace_id labels summary cause cost_usd baseline fired_at resolved_at",
    ),
    # Whoever has a webhook's address can post to it.
    ExportedTable(Channel, "channel", "id tenant_id uid kind name created_at", secrets="address"),
    ExportedTable(
        Delivery, "delivery", "id tenant_id uid channel_id alert_id payload state attempts due_at created_at"
    ),
    ExportedTable(
        PriceSnapshot,
        "pricesnapshot",
        "id tenant_id uid provider model definition source fingerprint base_id created_at",
        json_columns="definition",
    ),
    ExportedTable(
        Series,
        "series",
        """id workspace_id name agent seat provider model last_time last_outcome last_bypass_reason
        last_policy_revision last_prefix_tokens last_reason_time last_reason erased_until_seq""",
    ),
    ExportedTable(
        Finding,
        "finding",
        "workspace_id time agent seat provider model verdict retention calls tokens first_time last_time",
    ),
    ExportedTable(
        Rollup,
        "rollup",
        """workspace_id series_id time span price_id tier outcome bypass_reason reason write_ttl calls unpriced uncached
        cache_read cache_write output lost_uncached lost_written""",
    ),
    ExportedTable(Label, "label", "id workspace_id dimension name last_time last_policy_revision last_team_id"),
    ExportedTable(
        LabelRollup,
        "labelrollup",
        """workspace_id dimension series_id team_id label_id time span price_id tier outcome bypass_reason reason
        write_ttl calls unpriced uncached cache_read cache_write output lost_uncached lost_written""",
    ),
    ExportedTable(Discount, "discount", "id tenant_id uid provider percent effective_from created_at"),
    ExportedTable(Budget, "budget", "id tenant_id uid monthly_usd workspace_id team user agent created_at"),
    ExportedTable(ProviderDay, "providerday", "id tenant_id provider day is_closed usage imported_at"),
    ExportedTable(SetAside, "setaside", "id workspace_id seq row call_id error created_at"),
    ExportedTable(UnusedRecords, "unusedrecords", "id workspace_id day source cause records"),
    ExportedTable(CodexConversation, "codexconversation", "id workspace_id session provider_name day"),
)


class OtherTable(NamedTuple):
    """A table whose rows are not exported as they are stored."""

    model: type[Model]
    why: str
    columns: str


OTHER_TABLES = (
    OtherTable(
        EventRow,
        "events/WORKSPACE.jsonl has each event as it was sent. The job works out the rest again.",
        """workspace_id series_id time seq received call_id provider_request_id run session chain outcome source
        service_tier requested ttl_seconds prefix_tokens latency_ms policy_revision bypass_reason stated_reason
        principal reuse_key segments inference_geo billed first_read_tokens held_tokens reported_cost_micros original
        purpose can_keep_alive renewed_chain renewed_time
        uncached cache_read cache_write output write_split borrowed todo price_id tier
        reason lost last_write_ttl verdict retention cost_gap_micros packed base_distance long_run_id is_crowded
        is_loss_final cold_start team_id user_id release_id""",
    ),
    OtherTable(LedgerEntry, "ledger.jsonl has the ledger in its signed form.", "id tenant_id seq canonical"),
    OtherTable(Receipt, "It holds only hashes of the events' ids.", "workspace_id digest seq"),
    OtherTable(
        ReplayJob,
        "A replay can be run again from the events.",
        "id tenant_id uid kind workspace_id request state result created_at claimed_until attempts",
    ),
    OtherTable(
        ReprocessRequest, "It is the job's own bookkeeping.", "id workspace_id provider since after_seq is_upgrade"
    ),
    OtherTable(SessionTail, "It repeats the segments of an event.", "id workspace_id session_key seq content"),
    OtherTable(LongRun, "The job works it out from the events.", "id workspace_id name last_time"),
    OtherTable(
        RunRollup,
        "The job works it out from the events.",
        """workspace_id long_run_id series_id time price_id tier outcome bypass_reason reason write_ttl calls unpriced
        uncached cache_read cache_write output lost_uncached lost_written""",
    ),
    OtherTable(
        PurgedMonth, "It is the purge's own bookkeeping.", "id workspace_id month last_seq last_time next_first_byte"
    ),
    OtherTable(
        WorkspaceCursor,
        "It is the job's own bookkeeping.",
        "id workspace_id last_seq has_work purged_until purged_events purged_rollups rules_version labels_stamp",
    ),
    OtherTable(Attempt, "Sign-in attempts belong to no tenant.", "id subject time"),
    OtherTable(Submission, "It holds only hashes of the forms that were sent.", "id digest time is_done"),
    OtherTable(ErasedUser, "It holds only keyed hashes of erased names.", "id tenant_id digest"),
    OtherTable(Identity, "A person's single sign-on belongs to no tenant.", "id user_id issuer subject"),
)
