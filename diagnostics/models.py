"""Django finds an app's models here. Each lives with its feature."""

from diagnostics.advice.models import Advice
from diagnostics.alerts.models import Alert, Channel, Delivery
from diagnostics.pricing.models import PriceSnapshot
from diagnostics.replay.models import ReplayJob
from diagnostics.storage.models.events import EventRow, PurgedMonth, Receipt, Series, SessionTail, WorkspaceCursor
from diagnostics.storage.models.findings import Finding
from diagnostics.storage.models.rollups import LongRun, ReprocessRequest, Rollup, RunRollup, SetAside
from diagnostics.storage.models.telemetry import CodexConversation, UnusedRecords

__all__ = [
    "Advice",
    "Alert",
    "Channel",
    "CodexConversation",
    "Delivery",
    "EventRow",
    "Finding",
    "LongRun",
    "PriceSnapshot",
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
