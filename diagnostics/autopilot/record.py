"""The record of the autopilot's steps, and the message that announces each."""

from datetime import datetime
from typing import Any, Literal

from django.db.models import QuerySet
from msgspec import Struct

from diagnostics.advice.entries import place_of
from diagnostics.advice.models import Advice, AutopilotStep
from diagnostics.alerts.services import announce
from diagnostics.autopilot.switch import TUNABLE_SETTINGS
from holacache_client.rules.decision import Decision
from tenants.ledger.changes import Change
from tenants.policy.services import current_policy

ACTOR_NAME = "job:autopilot"

StepAction = Literal["applied", "undone"]


class AutopilotStepInfo(Struct):
    """`before` and `after` are the settings that were in force. `advice` is the id of the item with the evidence."""

    time: datetime
    action: StepAction
    workspace: str
    agent: str | None
    seat: str | None
    provider: str
    model: str
    before: dict[str, int | None]
    after: dict[str, int | None]
    reason: str
    revision: int
    advice: str

    @classmethod
    def of(cls, row: AutopilotStep) -> "AutopilotStepInfo":
        action: Any = row.action
        return cls(
            time=row.created_at,
            action=action,
            workspace=row.workspace.slug,
            **row.advice.target._asdict(),
            before=row.before,
            after=row.after,
            reason=row.reason,
            revision=row.revision,
            advice=str(row.advice.uid),
        )


def all_steps() -> QuerySet[AutopilotStep]:
    return AutopilotStep.objects.select_related("workspace", "advice")


def record_step(
    change: Change, advice: Advice, action: StepAction, before: Decision, after: Decision, reason: str
) -> None:
    """Store the step that made the workspace's latest revision, and queue its message."""
    workspace = advice.workspace
    step = AutopilotStep.objects.create(
        tenant=change.tenant,
        workspace=workspace,
        advice=advice,
        action=action,
        before={name: before[name] for name in TUNABLE_SETTINGS},
        after={name: after[name] for name in TUNABLE_SETTINGS},
        reason=reason,
        revision=current_policy(workspace).revision,
        created_at=change.time,
    )
    verb = "changed" if action == "applied" else "undid its change to"
    lines = [f"The autopilot {verb} {place_of(advice.target).words}, as revision {step.revision}.", reason]
    announce(change.tenant, workspace.slug, f"autopilot.{action}", lines, AutopilotStepInfo.of(step))
