"""Django finds an app's models here. Each lives with its feature."""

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

__all__ = [
    "Advice",
    "Alert",
    "Autopilot",
    "AutopilotStep",
    "Budget",
    "Channel",
    "CodexConversation",
    "Delivery",
    "Discount",
    "EventRow",
    "Finding",
    "Label",
    "LabelRollup",
    "LongRun",
    "PriceSnapshot",
    "ProviderDay",
    "PurgedMonth",
    "Receipt",
    "ReplayJob",
    "ReprocessRequest",
    "Rollup",
    "RunRollup",
    "Series",
    "SessionTail",
    "SetAside",
    "UnusedRecords",
    "WorkspaceCursor",
]
