"""Teams, users and releases. They are kept apart from the series, which they would multiply."""

from django.db import models

from diagnostics.storage.models.events import WorkspaceOwned
from diagnostics.storage.models.rollups import KEY, TokenSums


class Label(WorkspaceOwned):
    """The one place where a team's, a user's or a release's name is stored. All else holds its id."""

    id = models.AutoField(primary_key=True)
    dimension = models.TextField()
    # None once a user is erased.
    name = models.TextField(null=True)
    # Of a user's latest call through Claude Code. The job keeps these.
    last_time = models.BigIntegerField(null=True)
    last_policy_revision = models.IntegerField(null=True)
    last_team_id = models.IntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "dimension", "name"], name="label_name")]


class LabelRollup(TokenSums):
    """As a `Rollup`, of the calls that have a value of one dimension. The rest are the `Rollup` less these."""

    pk = models.CompositePrimaryKey("workspace", "dimension", "span", "time", "series", "team_id", "label_id", *KEY)
    dimension = models.TextField()
    span = models.IntegerField()
    # 0 for none.
    team_id = models.IntegerField()
    # The user or the release. It is 0 in the rows of teams.
    label_id = models.IntegerField()
