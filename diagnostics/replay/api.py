"""The routes that start a replay and return its result."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from diagnostics.replay.comparison import Side
from diagnostics.replay.jobs import queue_job
from diagnostics.replay.models import ReplayJob
from diagnostics.reports.api import Filters
from diagnostics.storage.selection import Selection
from holacache_client.rules.settings import ChoiceType, NumberType, Setting, replayed_settings
from tenants.api.fields import OPTIONAL, Choice, Flag, Input, WholeNumber
from tenants.api.views import TenantView, endpoint
from tenants.errors import Missing
from tenants.keys.roles import READERS


class ReplaySettings(Input):
    """What is left out stays as each call had it."""

    def get_fields(self) -> dict[str, Any]:
        return {name: _field_for(setting) for name, setting in replayed_settings().items()}


def _field_for(setting: Setting) -> Any:
    if isinstance(setting.type, ChoiceType):
        return Choice(tuple(setting.type.labels), **OPTIONAL)
    if isinstance(setting.type, NumberType):
        return WholeNumber(setting.type.lowest, setting.type.highest, **OPTIONAL)
    return Flag(**OPTIONAL)


class NewReplay(Filters):
    settings = ReplaySettings()
    assume_consent = Flag(default=False, help_text="Replay as if a consent covered everything.")
    one_seat = Flag(
        default=False,
        help_text=(
            "Choose the calls as advice does: with no `agent` or `seat`, only those that name none,"
            " and `model` under all of its names."
        ),
    )


class Replay(Struct):
    """The figures are null until the state is `done`. `evidence` counts the calls by their kind of evidence."""

    id: str
    state: Literal["queued", "running", "done", "failed"]
    settings: dict[str, Any]
    created_at: datetime
    calls: int | None = None
    actual: Side | None = None
    replayed: Side | None = None
    saving_usd: str | None = None
    evidence: dict[str, int] | None = None
    unjudged_calls: int | None = None
    bypassed: dict[str, int] | None = None
    calls_with_no_rate: int | None = None

    @classmethod
    def of(cls, job: ReplayJob) -> "Replay":
        fields = {
            "id": str(job.uid),
            "state": job.state,
            "settings": job.request["settings"],
            "created_at": job.created_at,
        }
        figures = job.result or {}
        return msgspec.convert(fields | figures, cls)


class Replays(TenantView):
    @endpoint(READERS, body=NewReplay, status=202)
    def post(self) -> Replay:
        """Replay raw events under other settings.

        It changes nothing, and runs as a job. Its result is kept for 7 days.
        """
        job = queue_job(
            "replay",
            self.caller.tenant_id,
            Selection.of(self.body),
            settings=dict(self.body["settings"]),
            assume_consent=self.body["assume_consent"],
            one_seat=self.body["one_seat"],
        )
        return Replay.of(job)


class OneReplay(TenantView):
    @endpoint(READERS)
    def get(self) -> Replay:
        """Read a replay."""
        job = ReplayJob.objects.filter(kind="replay", uid=self.kwargs["id"]).first()
        if job is None:
            raise Missing("id")
        return Replay.of(job)
