"""Django finds an app's models here. Each lives with its feature."""

from diagnostics.advice.models import Advice
from diagnostics.alerts.models import Alert, Channel, Delivery
from diagnostics.pricing.models import PriceSnapshot
from diagnostics.replay.models import ReplayJob
from diagnostics.storage.models.events import EventRow, Receipt, Series, WorkspaceCursor
from diagnostics.storage.models.findings import Finding
from diagnostics.storage.models.rollups import ReprocessRequest, Rollup, SetAside
from diagnostics.storage.models.telemetry import CodexConversation, UnusedRecords

__all__ = [
    "Advice",
    "Alert",
    "Channel",
    "CodexConversation",
    "Delivery",
    "EventRow",
    "Finding",
    "PriceSnapshot",
    "Receipt",
    "ReplayJob",
    "ReprocessRequest",
    "Rollup",
    "Series",
    "SetAside",
    "UnusedRecords",
    "WorkspaceCursor",
]
