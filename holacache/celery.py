"""The Celery app. The database records what is left to do; the broker only wakes workers."""

import os

from celery import Celery, signals
from django.conf import settings

from holacache import broker, heartbeat, home

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "holacache.settings")
# Django's checks would load every route and page into the worker.
os.environ["CELERY_SKIP_CHECKS"] = "1"

app = Celery("holacache", include=["diagnostics.tasks"])
app.conf.update(
    beat_schedule={
        name: {"task": f"diagnostics.tasks.{name}", "schedule": seconds, "options": {"expires": max(seconds, 5)}}
        for name, seconds in (("sweep", 1.0), ("keep_house", 60.0))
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
# Django's settings say how to log.
signals.setup_logging.connect(lambda **unused: None, weak=False)
