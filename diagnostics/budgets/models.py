"""The table of budgets."""

import uuid

from django.db import models

from tenants.workspaces.models import TenantOwned, Workspace


class Budget(TenantOwned):
    """What the calls that have all of its labels may cost in a UTC month."""

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    # A decimal string.
    monthly_usd = models.TextField()
    workspace = models.ForeignKey(Workspace, null=True, on_delete=models.CASCADE, related_name="+")
    team = models.TextField(null=True)
    user = models.TextField(null=True)
    agent = models.TextField(null=True)
    created_at = models.DateTimeField()

    @property
    def labels(self) -> dict[str, str]:
        labels = {"team": self.team, "user": self.user, "agent": self.agent}
        return {name: value for name, value in labels.items() if value}

    @property
    def name(self) -> str:
        names = [f"{label} {value}" for label, value in self.labels.items()]
        if self.workspace:
            names.append(f"workspace {self.workspace.slug}")
        return ", ".join(names) or "the whole tenant"
