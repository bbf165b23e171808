"""A condition is something that is wrong now. The rules find conditions, and each new one fires an alert."""

from typing import Literal, NamedTuple

from diagnostics.alerts.models import Alert
from tenants.workspaces.models import Workspace

Kind = Literal[
    "share_drop", "negative_savings", "consent_violation", "consent_lapsing", "agent_silent", "unpriced", "budget"
]

# The alerts that are firing, by kind and subject.
FiringAlerts = dict[tuple[str, str], Alert]


class Condition(NamedTuple):
    """Its fields are those of the `Alert` that it fires."""

    kind: Kind
    workspace: Workspace | None
    labels: dict[str, str | None]
    summary: str
    cause: str
    cost_usd: str | None = None
    baseline: float | None = None

    @property
    def subject(self) -> str:
        return subject_of(self.workspace, self.labels)


def subject_of(workspace: Workspace | None, labels: dict[str, str | None]) -> str:
    """What an alert is about, as one string. It is stored, so a rule must keep the order of its labels."""
    workspace_id = str(workspace.id) if workspace else ""
    values = [value or "" for value in labels.values()]
    return " ".join([workspace_id, *values])
