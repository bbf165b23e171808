"""The Celery app. The database records what is left to do; the broker only wakes workers."""

import os
from typing import Any

from celery import Celery, signals
from django.conf import settings

from holacache import broker, heartbeat, home

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "holacache.settings")
# Django's checks would load every route and page into the worker.
os.environ["CELERY_SKIP_CHECKS"] = "1"

# A choice: a scheduled task expires when the next is due, but a worker has at least this long to take it.
_MIN_EXPIRY_SECONDS = 5


def _periodic(task: str, every_seconds: float) -> dict[str, Any]:
    return {
        "task": f"diagnostics.tasks.{task}",
        "schedule": every_seconds,
        "options": {"expires": max(every_seconds, _MIN_EXPIRY_SECONDS)},
    }


app = Celery("holacache", include=["diagnostics.tasks"])
app.conf.update(
    beat_schedule={
        "sweep": _periodic("sweep", every_seconds=1.0),
        "keep_house": _periodic("keep_house", every_seconds=60.0),
    },
    # The schedule has no state worth keeping, so beat needs no file.
    beat_scheduler="celery.beat:Scheduler",
    broker_connection_max_retries=None,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=1,
)
if settings.REDIS_URL:
    app.conf.update(broker_url=settings.REDIS_URL, broker_transport_options={"global_keyprefix": settings.REDIS_PREFIX})
else:
    app.conf.update(
        broker_url="filesystem://localhost",
        broker_transport="holacache.broker:Transport",
        broker_transport_options=broker.transport_options(home.prepared() / "queue"),
    )
signals.task_prerun.connect(heartbeat.beat)
signals.after_task_publish.connect(heartbeat.beat)
# Celery leaves logging alone if this signal has any receiver. Django's settings say how to log.
signals.setup_logging.connect(lambda **unused: None, weak=False)
